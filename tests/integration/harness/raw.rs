use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::soon;

/// A connection spoken byte by byte, for what a well-behaved library would not send or show.
pub(crate) struct Raw(BufReader<TcpStream>);

impl Raw {
    pub(crate) fn new(tcp: TcpStream) -> Self {
        Self(BufReader::new(tcp))
    }

    pub(crate) async fn connect(address: SocketAddr) -> Self {
        Self::new(super::client::connect(address).await)
    }

    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        soon("room to send", self.0.write_all(bytes.as_ref()))
            .await
            .unwrap();
    }

    pub(crate) async fn half_close(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Reads up to and including the next empty line.
    pub(crate) async fn read_headers(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    /// Reads a whole response that has a Content-Length.
    pub(crate) async fn status(&mut self) -> u16 {
        let head = self.read_headers().await.to_ascii_lowercase();
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .unwrap();
        self.take(length.parse().unwrap()).await;
        head[9..12].parse().unwrap()
    }

    pub(crate) async fn until(&mut self, end: &str) -> String {
        let mut read = Vec::new();
        while !read.ends_with(end.as_bytes()) {
            let count = soon(
                end,
                self.0
                    .read_until(*end.as_bytes().last().unwrap(), &mut read),
            )
            .await
            .unwrap();
            assert!(
                count > 0,
                "closed after {:?}",
                String::from_utf8_lossy(&read)
            );
        }
        String::from_utf8_lossy(&read).into_owned()
    }

    pub(crate) async fn take(&mut self, count: usize) -> Vec<u8> {
        let mut read = vec![0; count];
        soon("more bytes", self.0.read_exact(&mut read))
            .await
            .unwrap();
        read
    }

    /// Everything until the peer closes; an error if it resets.
    pub(crate) async fn rest(&mut self) -> std::io::Result<String> {
        let mut read = Vec::new();
        soon("the connection to close", self.0.read_to_end(&mut read)).await?;
        Ok(String::from_utf8_lossy(&read).into_owned())
    }
}
