// Starts the real binary, and servers for it to reach, all on loopback.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const ENVIRONMENT = {
  GUNWALE_HTTP: "127.0.0.1:0",
  GUNWALE_HTTPS: "127.0.0.1:0",
  GUNWALE_ADMIN: "127.0.0.1:0",
  GUNWALE_WORKERS: "1",
  GUNWALE_DRAIN_DELAY: "0s",
};

const running = new Set();

/** For the end of a file, when no page is left to see them go. */
export const stopProxies = () => Promise.all([...running].map((stop) => stop()));

/** Returns once it is ready. */
export const startProxy = (...args) => startProxyWith({}, ...args);

async function startProxyWith(environment, ...args) {
  const child = spawn(process.env.GUNWALE_BINARY, args, {
    env: { ...ENVIRONMENT, ...environment },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const closed = once(child, "close");
  const stop = () => {
    child.kill("SIGKILL");
    return closed;
  };
  running.add(stop);
  const log = [];
  createInterface(child.stdout).on("line", (line) => log.push(line));
  await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      if (line.endsWith(" ready")) resolve();
    });
    closed.then(() => reject(new Error(`The proxy ended:\n${log.join("\n")}`)), reject);
  });
  const listening = log.find((line) => line.includes(" listening "));
  const port = (name) => Number(new RegExp(` ${name}=\\S+:(\\d+)`).exec(listening)[1]);

  return {
    url: `http://127.0.0.1:${port("admin")}/`,

    /** The port of a listener: `http`, `https` or `admin`. */
    port,

    /** The lines of the process's log and of its access log, so far. */
    log,

    /** Sends a request through it, and gives the status. */
    async send(host, path, headers = {}, address = { host: "127.0.0.1", port: port("http") }) {
      const options = {
        ...address,
        path,
        headers: { host, ...headers },
        agent: false,
      };
      const [reply] = await once(http.get(options), "response");
      await once(reply.resume(), "end");
      return reply.statusCode;
    },

    stop,
  };
}

/** A proxy on these manifests, which `apply` replaces. */
export async function serve(manifests, ...flags) {
  const folder = mkdtempSync(join(tmpdir(), "gunwale-page-"));
  const apply = (objects) => {
    writeFileSync(join(folder, "next.tmp"), objects.map((object) => JSON.stringify(object)).join("\n---\n"));
    renameSync(join(folder, "next.tmp"), join(folder, "manifests.yaml"));
  };
  apply(manifests);
  running.add(() => rmSync(folder, { recursive: true, force: true }));
  return { ...(await startProxy("ingress", "--from", folder, ...flags)), apply, folder };
}

/** A proxy on a scripted API server, which lists these objects and sends no changes. */
export async function serveCluster(objects) {
  const plural = (kind) => kind.toLowerCase() + (kind.endsWith("s") ? "es" : "s");
  const server = http.createServer((request, reply) => {
    const { pathname, searchParams } = new URL(request.url, "http://api");
    if (!/^\/(api\/v1|apis\/(networking|discovery)\.k8s\.io\/v1)\//.test(pathname)) {
      const absent = { kind: "Status", status: "Failure", reason: "NotFound", message: "absent", code: 404 };
      return reply.writeHead(404).end(JSON.stringify(absent));
    }
    if (searchParams.has("watch")) return reply.flushHeaders();
    const items = objects
      .filter(({ kind }) => pathname.endsWith(`/${plural(kind)}`))
      .map((object) => ({ ...object, metadata: { namespace: "default", ...object.metadata } }));
    reply.end(JSON.stringify({ metadata: { resourceVersion: "1" }, items }));
  });
  const startApi = (port) => once(server.listen(port, "127.0.0.1"), "listening");
  const stopApi = () => server.close().closeAllConnections();
  await startApi(0);
  const { port } = server.address();
  const folder = mkdtempSync(join(tmpdir(), "gunwale-page-"));
  running.add(stopApi).add(() => rmSync(folder, { recursive: true, force: true }));
  const KUBECONFIG = join(folder, "kubeconfig");
  const config = {
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test" } }],
    clusters: [{ name: "test", cluster: { server: `http://127.0.0.1:${port}` } }],
  };
  writeFileSync(KUBECONFIG, JSON.stringify(config));
  return { ...(await startProxyWith({ KUBECONFIG }, "ingress")), stopApi, startApi: () => startApi(port) };
}

/** An HTTP server that does not keep the tests from ending. Gives its port. */
export async function listen(handler) {
  const server = http.createServer(handler).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return server.address().port;
}
