//! The first worker accepts every connection and gives it to the worker that has the fewest.
//! Letting the kernel choose, by `SO_REUSEPORT`, spreads a few long connections badly.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use crate::model::ListenerProtocol;
use crate::proxy::downstream;
use crate::proxy::downstream::udp;
use crate::proxy::worker::Worker;
use crate::proxy::worker::drain::Lifecycle;
use crate::proxy::worker::limits::Limits;
use crate::proxy::worker::listener::{CurrentListener, SharedListener};
use crate::telemetry::Metrics;
use crate::wire::pressure::{self, DESCRIPTORS, MEMORY, Pressure};

const BACKLOG: i32 = 8192;
const INBOX_SIZE: usize = 1024;
const ERROR_PAUSE: Duration = Duration::from_millis(100);
const MAX_WAIT_FOR_ROOM: Duration = Duration::from_millis(500);
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(5);
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(120))
    .with_interval(Duration::from_secs(20));

pub(crate) struct BoundSocket {
    socket: Socket,
    pub(crate) address: SocketAddr,
    shared_listener: CurrentListener,
}

impl BoundSocket {
    pub(crate) fn new(shared_listener: CurrentListener, limits: &Limits) -> io::Result<Self> {
        let listener = &shared_listener.borrow().clone().listener;
        let (address, is_udp) = (listener.address, listener.protocol == ListenerProtocol::Udp);
        let kind = if is_udp { Type::DGRAM } else { Type::STREAM };
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(listener.is_ipv6_only)?;
        }
        socket.set_nonblocking(true)?;
        match is_udp {
            true => socket.bind(&address.into())?,
            false => listen(&socket, address, limits)?,
        }
        Ok(Self {
            address: socket.local_addr()?.as_socket().unwrap_or(address),
            socket,
            shared_listener,
        })
    }
}

/// Accepted sockets inherit the options set here.
fn listen(socket: &Socket, address: SocketAddr, limits: &Limits) -> io::Result<()> {
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    pressure::limit_unsent(SockRef::from(socket))?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    // Only the kernel can tell a slow reader from a stalled one.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(limits.stall_timeout))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)
}

/// A socket that moves from one worker's event loop to another worker's.
pub(crate) type Handoff = (std::net::TcpStream, AcceptedConnection);

pub(crate) struct AcceptedConnection {
    pub(crate) peer: SocketAddr,
    pub(crate) shared_listener: Arc<SharedListener>,
}

#[derive(Clone)]
pub(crate) struct Dispatcher {
    inboxes: Vec<mpsc::Sender<Handoff>>,
    metrics: Arc<Metrics>,
    last_chosen: usize,
}

impl Dispatcher {
    pub(crate) fn new(metrics: Arc<Metrics>) -> (Self, Vec<mpsc::Receiver<Handoff>>) {
        let (inboxes, receivers) = metrics
            .workers
            .iter()
            .map(|_| mpsc::channel(INBOX_SIZE))
            .unzip();
        (
            Self {
                inboxes,
                metrics,
                last_chosen: 0,
            },
            receivers,
        )
    }

    /// Serves each socket as it is bound. The workers end once the dispatcher and its clones are
    /// dropped.
    pub(crate) async fn run(
        self,
        mut sockets: mpsc::UnboundedReceiver<BoundSocket>,
        worker: Rc<Worker>,
    ) {
        worker.wait_for_phase(Lifecycle::Serving).await;
        loop {
            let bound = tokio::select! {
                biased;
                Some(bound) = sockets.recv() => bound,
                () = worker.wait_for_phase(Lifecycle::Closing) => return,
            };
            let serving = self.clone().serve(bound, worker.clone());
            spawn_local(async {
                serving
                    .await
                    .inspect_err(|error| tracing::error!("a listener failed: {error}"))
            });
        }
    }

    async fn serve(self, bound: BoundSocket, worker: Rc<Worker>) -> io::Result<()> {
        if bound.shared_listener.borrow().listener.protocol != ListenerProtocol::Udp {
            return self.accept(bound, worker).await;
        }
        let socket = UdpSocket::from_std(bound.socket.into())?;
        tokio::select! {
            failed = udp::serve(socket, bound.shared_listener.clone(), worker.clone()) => failed,
            () = closed(bound.shared_listener, &worker) => Ok(()),
        }
    }

    async fn accept(mut self, bound: BoundSocket, worker: Rc<Worker>) -> io::Result<()> {
        let socket = TcpListener::from_std(bound.socket.into())?;
        let arrival = |peer| AcceptedConnection {
            peer,
            shared_listener: bound.shared_listener.borrow().clone(),
        };
        let accepting = async {
            let (mut is_failing, mut full_since) = (false, None);
            loop {
                match socket.accept().await {
                    Ok((tcp, peer)) => {
                        is_failing = false;
                        wait_for_room(&mut full_since).await;
                        self.dispatch(tcp, arrival(peer), &worker);
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    // The process is probably out of file descriptors. Clients wait in the backlog
                    // meanwhile.
                    Err(error) => {
                        if !std::mem::replace(&mut is_failing, true) {
                            tracing::warn!("cannot accept on {}: {error}", bound.address);
                        }
                        tokio::time::sleep(ERROR_PAUSE).await;
                    }
                }
            }
        };
        tokio::select! {
            biased;
            () = accepting => {}
            () = closed(bound.shared_listener.clone(), &worker) => {}
        }
        // Closing the socket would reset the connections that are already in its queue.
        let socket = socket.into_std()?;
        for (tcp, peer) in (0..BACKLOG).map_while(|_| socket.accept().ok()) {
            tcp.set_nonblocking(true)?;
            self.dispatch(TcpStream::from_std(tcp)?, arrival(peer), &worker);
        }
        Ok(())
    }

    fn dispatch(&mut self, tcp: TcpStream, arrival: AcceptedConnection, this_worker: &Rc<Worker>) {
        let workers = &self.metrics.workers;
        let open = |index: usize| &workers[index].open_connections;
        if (0..workers.len())
            .map(|index| open(index).load(Relaxed))
            .sum::<u64>()
            >= this_worker.limits.max_connections
        {
            return this_worker.metrics().excess_connections.add(1);
        }
        if is_full() {
            return this_worker.metrics().shed_new_connections.add(1);
        }
        if pressure::is_memory_low() {
            let _ = pressure::limit_unsent(SockRef::from(&tcp));
        }
        let in_turn = (1..=workers.len()).map(|step| (self.last_chosen + step) % workers.len());
        let chosen = in_turn
            .min_by_key(|&index| open(index).load(Relaxed))
            .unwrap_or_default();
        self.last_chosen = chosen;
        if chosen != this_worker.index
            && let Ok(slot) = self.inboxes[chosen].try_reserve()
        {
            let Ok(tcp) = tcp.into_std() else { return };
            open(chosen).fetch_add(1, Relaxed);
            slot.send((tcp, arrival));
        } else {
            open(this_worker.index).fetch_add(1, Relaxed);
            downstream::spawn(this_worker, tcp, arrival.peer, &arrival.shared_listener);
        }
    }
}

fn is_full() -> bool {
    MEMORY.is_at(Pressure::Full) || DESCRIPTORS.is_at(Pressure::Full)
}

/// Shedding usually makes room within milliseconds, so clients first wait in the kernel's queue.
async fn wait_for_room(full_since: &mut Option<Instant>) {
    while is_full() {
        if full_since.get_or_insert_with(Instant::now).elapsed() >= MAX_WAIT_FOR_ROOM {
            return;
        }
        tokio::time::sleep(ROOM_CHECK_INTERVAL).await;
    }
    *full_since = None;
}

async fn closed(mut shared_listener: CurrentListener, worker: &Worker) {
    tokio::select! {
        _ = shared_listener.wait_for(|_| false) => {}
        () = worker.wait_for_phase(Lifecycle::Closing) => {}
    }
}
