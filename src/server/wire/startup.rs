//! The start of a connection: TLS, cancel requests, SCRAM, and the session's first settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, SecretKey,
};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::connection::Connection;
use super::link::{self, Hangup, Inbound, Outbound, violation};
use super::sessions::{Precedence, Registration, Wire};
use crate::pg::{OWN_APPLICATION, SqlError, SqlResult, code};
use crate::server::access::ADMIN;
use crate::server::context::{IO_TIMEOUT, Socket};
use crate::session::{Role, Session};

const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
/// The first byte of a TLS handshake. No packet of the wire is long enough to begin with it.
const TLS_HANDSHAKE: u8 = 22;
/// TLS's fatal alert `handshake_failure`.
const TLS_REFUSAL: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];

/// Gives the connection once the client may send queries.
pub(super) async fn greet(
    wire: &Arc<Wire>,
    socket: TcpStream,
) -> std::io::Result<Option<Connection>> {
    let (tls, mut first) = (wire.context.gate.tls.as_ref().map(|tls| &tls.sql), [0]);
    socket.peek(&mut first).await?;
    let mut secure = first == [TLS_HANDSHAKE];
    let mut socket: Box<dyn Socket> = match (secure, tls) {
        (false, _) => Box::new(socket),
        (true, Some(tls)) => Box::new(tls.accept(socket).await?),
        (true, None) => return refuse_tls(socket).await.map(|()| None),
    };
    // Reading no more than each packet leaves nothing from before TLS to be taken for after it.
    let (version, packet) = loop {
        let length = socket.read_u32().await? as usize;
        if !(8..=10_000).contains(&length) {
            return Ok(None);
        }
        let mut packet = BytesMut::zeroed(length - 4);
        socket.read_exact(&mut packet).await?;
        match (packet.get_u32(), tls.filter(|_| !secure)) {
            (SSL_REQUEST, Some(tls)) => {
                socket.write_all(b"S").await?;
                (socket, secure) = (Box::new(tls.accept(socket).await?), true);
            }
            (SSL_REQUEST | GSS_REQUEST, _) => socket.write_all(b"N").await?,
            (CANCEL_REQUEST, _) => {
                wire.cancel(packet.try_get_i32().unwrap_or(0), packet.try_get_i32().ok());
                return Ok(None);
            }
            (version, _) => break (version, packet),
        }
    };
    let (mut inbound, mut outbound) = link::split(socket);
    let opened = match tls {
        Some(_) if !secure => Err(SqlError::new(
            code::INVALID_AUTHORIZATION,
            "this server requires TLS; connect with sslmode=require",
        )
        .into()),
        _ => open(wire, version, &packet, &mut inbound, &mut outbound).await,
    };
    match opened {
        Ok((session, registration)) => {
            Ok(Some(Connection::new(inbound, outbound, session, registration)))
        }
        Err(hangup) => {
            outbound.close(hangup).await;
            Ok(None)
        }
    }
}

/// Answers `sslnegotiation=direct` where there is no certificate.
async fn refuse_tls(mut socket: TcpStream) -> std::io::Result<()> {
    socket.write_all(&TLS_REFUSAL).await?;
    socket.shutdown().await?;
    // To close with bytes unread would reset the connection, and the answer could be lost.
    tokio::io::copy(&mut socket.take(1 << 16), &mut tokio::io::sink()).await.map(drop)
}

async fn open(
    wire: &Arc<Wire>,
    version: u32,
    packet: &[u8],
    inbound: &mut Inbound,
    outbound: &mut Outbound,
) -> Result<(Session, Registration), Hangup> {
    if version >> 16 != 3 {
        return Err(SqlError::unsupported(format!(
            "protocol {}.{}",
            version >> 16,
            version & 0xffff
        ))
        .into());
    }
    let text = String::from_utf8_lossy(packet);
    let words: Vec<_> = text.split('\0').collect();
    let parameters: BTreeMap<_, _> = words.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect();
    let extensions: Vec<String> =
        parameters.keys().filter(|key| key.starts_with("_pq_.")).map(|key| (*key).into()).collect();
    if version & 0xffff > 0 || !extensions.is_empty() {
        outbound.send(Backend::NegotiateProtocolVersion(NegotiateProtocolVersion::new(
            3 << 16,
            extensions,
        )));
    }
    let user = parameters.get("user").copied().unwrap_or("hydralog");
    if let Some(closure) = wire.context.gate.sql_closure() {
        return Err(SqlError::new(code::INVALID_AUTHORIZATION, closure).into());
    }
    let role = match wire.context.gate.is_open() {
        true => Role::Admin,
        false => authenticate(wire, user, inbound, outbound).await?,
    };
    let registration = wire.register(match parameters.get("application_name") {
        _ if user == ADMIN => Precedence::Admin,
        Some(&OWN_APPLICATION) => Precedence::OwnCommand,
        _ => Precedence::Ordinary,
    })?;
    let database = parameters.get("database").copied().unwrap_or(user);
    let mut session = Session::new(wire.context.database.clone(), user, database, role);
    for (name, value) in &parameters {
        // Drivers send their own locale and zone unasked; the report below tells them ours.
        let _ = session.variables.set(name, Some(value));
    }
    apply_options(&mut session, parameters.get("options").unwrap_or(&""))?;
    session.variables.keep_as_initial();
    session.variables.process_id = registration.id;
    outbound.send(Backend::Authentication(Authentication::Ok));
    for (name, value) in session.variables.reported() {
        outbound.send(Backend::ParameterStatus(ParameterStatus::new(name.into(), value.into())));
    }
    outbound.send(Backend::BackendKeyData(BackendKeyData::new(
        registration.id,
        SecretKey::I32(registration.secret),
    )));
    Ok((session, registration))
}

/// Reads `-c name=value --name=value …`.
fn apply_options(session: &mut Session, options: &str) -> SqlResult<()> {
    let options = options.replace("\\ ", "\0");
    for option in options.split_whitespace().filter(|word| *word != "-c") {
        let option = option.strip_prefix("--").or(option.strip_prefix("-c")).unwrap_or(option);
        let (name, value) = option
            .split_once('=')
            .ok_or_else(|| violation(format!("invalid option \"{option}\"")))?;
        session.variables.set(&name.replace('-', "_"), Some(&value.replace('\0', " ")))?;
    }
    Ok(())
}

async fn authenticate(
    wire: &Wire,
    user: &str,
    inbound: &mut Inbound,
    outbound: &mut Outbound,
) -> Result<Role, Hangup> {
    let failed = || {
        SqlError::new(
            code::INVALID_PASSWORD,
            format!("password authentication failed for user \"{user}\""),
        )
    };
    let mut ask = async |question| -> Result<_, Hangup> {
        outbound.send(Backend::Authentication(question));
        outbound.flush().await?;
        match inbound.next(IO_TIMEOUT).await?.1? {
            Frontend::PasswordMessageFamily(answer) => Ok(answer),
            _ => Err(violation("expected a SASL response").into()),
        }
    };
    let (role, password) = wire.context.gate.login(user);
    let first = ask(Authentication::SASL(vec![SCRAM_SHA_256_METHOD.into()])).await?;
    let first =
        first.into_sasl_initial_response().ok().and_then(|first| first.data).ok_or_else(failed)?;
    let (challenge, exchange) =
        ScramServerAuth::new().on_client_first_message(&first, password).map_err(|_| failed())?;
    let proof = ask(Authentication::SASLContinue(challenge.into()))
        .await?
        .into_sasl_response()
        .map_err(|_| failed())?;
    // A signature starts with `v=`; anything else is SCRAM's way of saying no.
    let signature =
        exchange.on_client_final_message(&proof.data).ok().filter(|reply| reply.starts_with("v="));
    let (role, signature) = role.zip(signature).ok_or_else(failed)?;
    outbound.send(Backend::Authentication(Authentication::SASLFinal(signature.into())));
    Ok(role)
}
