//! The exchange that begins a connection.

use super::address::Address;
use super::peer::{Peer, ServerError};
use super::stream::Stream;
use crate::StoreFault;
use crate::backend::remote::trouble::{Tried, Trouble};
use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::{backend::Message, frontend};
use std::io;

/// Returns the process id that the other end gave as its own.
pub(super) fn log_in(stream: &mut Stream, peer: &Peer, address: &Address) -> Tried<i32> {
    let mut login = Login { stream, peer, address };
    login.introduce()?;
    let mut process_id = 0;
    loop {
        match login.receive()? {
            Message::AuthenticationCleartextPassword => login.send_password(login.password()?)?,
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(address.user.as_bytes(), login.password()?, body.salt());
                login.send_password(hash.as_bytes())?;
            }
            Message::AuthenticationSasl(_) => login.scram()?,
            Message::BackendKeyData(body) => process_id = body.process_id(),
            Message::AuthenticationOk | Message::ParameterStatus(_) | Message::NoticeResponse(_) => {}
            Message::ReadyForQuery(_) => return Ok(process_id),
            _ => return Err(login.refusal("it asks for a login that is neither a password nor a certificate")),
        }
    }
}

struct Login<'a> {
    stream: &'a mut Stream,
    peer: &'a Peer,
    address: &'a Address,
}

impl<'a> Login<'a> {
    fn introduce(&mut self) -> Tried<()> {
        let address = self.address;
        let mut parameters = vec![
            ("user", address.user.as_str()),
            ("database", &address.database),
            ("application_name", &address.application_name),
            ("client_encoding", "UTF8"),
        ];
        parameters.extend(address.options.as_deref().map(|options| ("options", options)));
        self.send(|out| frontend::startup_message(parameters, out))
    }

    fn password(&self) -> Tried<&'a [u8]> {
        let password = self.address.password.as_deref().map(str::as_bytes);
        password.ok_or_else(|| self.refusal("it asks for a password, and the URL has none"))
    }

    fn send_password(&mut self, password: &[u8]) -> Tried<()> {
        self.send(|out| frontend::password_message(password, out))
    }

    fn scram(&mut self) -> Tried<()> {
        const UNPROVEN: &str = "it did not prove that it knows the password";
        let mut scram = ScramSha256::new(self.password()?, ChannelBinding::unsupported());
        self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out))?;
        let Message::AuthenticationSaslContinue(challenge) = self.receive()? else {
            return Err(self.refusal(UNPROVEN));
        };
        scram.update(challenge.data()).map_err(|_| self.refusal(UNPROVEN))?;
        self.send(|out| frontend::sasl_response(scram.message(), out))?;
        let Message::AuthenticationSaslFinal(proof) = self.receive()? else { return Err(self.refusal(UNPROVEN)) };
        scram.finish(proof.data()).map_err(|_| self.refusal(UNPROVEN))
    }

    fn send(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Tried<()> {
        let mut message = BytesMut::new();
        encode(&mut message).and_then(|()| self.stream.send(&message)).map_err(|error| self.peer.unreached(error))
    }

    fn receive(&mut self) -> Tried<Message> {
        match self.stream.receive().map_err(|error| self.peer.unreached(error))? {
            Message::ErrorResponse(body) => Err(self.peer.trouble(&ServerError::of(&body))),
            message => Ok(message),
        }
    }

    fn refusal(&self, why: &str) -> Trouble {
        self.peer.error(StoreFault::Unusable, why).into()
    }
}
