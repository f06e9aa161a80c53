use std::net::{Ipv4Addr, SocketAddr};

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};
use tokio::net::UdpSocket;
use tokio::sync::watch;

pub(crate) struct Dns {
    pub(crate) address: SocketAddr,
    /// What `api.example.test` resolves to, for one second.
    pub(crate) answer: watch::Sender<Result<Ipv4Addr, ResponseCode>>,
}

impl Dns {
    pub(crate) async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let (answer, current) = watch::channel(Ok(Ipv4Addr::LOCALHOST));
        tokio::spawn(async move {
            let mut datagram = [0; 1500];
            while let Ok((length, peer)) = socket.recv_from(&mut datagram).await {
                let mut response = Message::from_vec(&datagram[..length])
                    .unwrap()
                    .into_response();
                let query = response.queries[0].clone();
                assert_eq!(query.name().to_ascii(), "api.example.test.");
                match *current.borrow() {
                    // As from a cache, whatever has become of the name's servers.
                    _ if query.query_type() != RecordType::A => {}
                    Ok(ip) => {
                        response.add_answer(Record::from_rdata(
                            query.name().clone(),
                            1,
                            RData::A(ip.into()),
                        ));
                    }
                    Err(code) => response.metadata.response_code = code,
                }
                let _ = socket.send_to(&response.to_vec().unwrap(), peer).await;
            }
        });
        Self { address, answer }
    }
}
