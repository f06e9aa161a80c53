# Reads a list of LoadBalancer Services. Prints "NAMESPACE NAME PATCH" for each whose address must
# change. Addresses are in $net.0.0/16, whose first /24 is given out only on request.

def held: .status.loadBalancer.ingress[0].ip;
def reserved: startswith("\($net).0.");
def in_range:
  startswith("\($net).") and (split(".") | length == 4 and
    all(test("^(0|[1-9][0-9]*)$") and tonumber < 256));

# Starting from the resource version keeps a freed address from being used again soon.
def unused($taken):
  first(((.metadata.resourceVersion | tonumber) + range(65280)) % 65280
    | "\($net).\(. / 256 | floor + 1).\(. % 256)" | select($taken[.] | not));

def due($taken):
  (.spec.loadBalancerIP // "") as $wanted
  | if $wanted == held then held
    elif $wanted != "" then if ($wanted | in_range) and ($taken[$wanted] | not) then $wanted else null end
    elif .status.loadBalancer.ingress and (held // "" | reserved | not) then held
    else unused($taken)
    end;

.items
| foreach (map(select(.spec.loadBalancerClass | not)) | sort_by(.metadata.creationTimestamp)[]) as $service (
    {taken: (map({key: (held // empty), value: true}) | from_entries)};
    .taken as $taken | .ip = ($service | due($taken)) | .taken[.ip // ""] = true;
    .ip as $ip | $service | select(held != $ip)
    | "\(.metadata.namespace) \(.metadata.name) \({
        metadata: {resourceVersion: .metadata.resourceVersion},
        status: {loadBalancer: {ingress: (if $ip then [{ip: $ip}] else null end)}}
      })"
  )
