//! Loopback ports, and the servers behind them.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use anyhow::Result;

use super::processes::PATIENCE;

pub fn free_ports<const COUNT: usize>() -> Result<[u16; COUNT]> {
    let listeners = (0..COUNT).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect::<Result<Vec<_>, _>>()?;
    let ports = listeners.iter().map(|it| Ok(it.local_addr()?.port())).collect::<Result<Vec<_>>>()?;
    Ok(ports.try_into().expect("there is one for each listener"))
}

/// All that the server on a loopback port answers, if it is up.
pub fn ask(port: u16, request: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?, String::new());
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.write_all(request.as_bytes())).ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}
