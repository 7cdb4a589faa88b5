//! Commits that take effect once at most, and whose fate is found out when their reply is lost.
//!
//! A session numbers its commits, and the server keeps a receipt of the last. After a lost reply the
//! session *settles* that number before it does anything else: it gets the reply from the receipt, or
//! else leaves a void receipt, which stops the commit should it still be on its way.

use super::link::{Link, REPLY_TIMEOUT, Tried, Trouble};
use super::script::{Call, Script, script};
use super::server::Server;
use super::token;
use super::wake::Wake;

use crate::{Error, Result, StoreFault};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

/// Well within the hour for which `commit.lua` leaves a receipt alone.
const RECEIPT_TRUSTED: Duration = Duration::from_secs(30 * 60);
/// A server is given a second more to answer for each of this many bytes in a commit.
const BYTES_PER_SECOND: usize = 8 << 20;
const REPLICA_WAIT_MILLIS: u32 = 1000;

static SETTLE: LazyLock<Script> = script!("allow-oom", "settle");
static RECEIPT: LazyLock<Script> = script!("no-writes", "receipt");
static BARRIER: LazyLock<Script> = script!("allow-oom", "commit", "barrier");

/// What a commit's script returned. It is empty if the commit was turned down.
pub(super) type Reply = Vec<u64>;

pub(super) struct Session {
    link: Option<Link>,
    state: SessionState,
}

struct SessionState {
    id: u64,
    /// The number of the last commit.
    number: u64,
    /// When that was sent, while its fate is unknown.
    unsettled: Option<SystemTime>,
    /// The last commit that is known to have taken effect, and the connection on which that was so.
    confirmed: Option<(u64, u64)>,
    rollbacks: u64,
    /// Whether the last commit that was left in doubt turned out to have taken effect.
    doubtful_was_stored: bool,
}

/// A session's connection, with nothing unsettled.
pub(super) struct Writer<'a> {
    pub link: &'a mut Link,
    server: &'a Server,
    wake: &'a Wake,
    state: &'a mut SessionState,
}

impl Session {
    pub fn new() -> Self {
        Self {
            link: None,
            state: SessionState {
                id: token(),
                number: 0,
                unsettled: None,
                confirmed: None,
                rollbacks: 0,
                doubtful_was_stored: false,
            },
        }
    }

    /// Runs `work`, which ends with the commit that takes effect, if any, and returns its reply.
    /// After trouble it is run again, unless that commit turns out to have taken effect.
    pub fn write(
        &mut self,
        server: &Server,
        wake: &Wake,
        mut work: impl FnMut(&mut Writer) -> Tried<Reply>,
    ) -> Result<Reply> {
        let earlier = self.state.number;
        let state = &mut self.state;
        let mut work = |writer: &mut Writer| {
            let reply = work(writer)?;
            if reply.is_empty() {
                writer.confirm_reads()?;
            }
            Ok(reply)
        };
        let outcome = server.persist(&mut self.link, |link| {
            if let Some(history) = &link.unrecorded {
                return Err(Trouble::NoWrites(history.refusal.clone()));
            }
            let ours = state.number > earlier;
            let mut writer = Writer { link, server, wake, state };
            writer.detect_rollback()?;
            if let Some(sent) = writer.state.unsettled {
                let reply = writer.settle()?;
                if !ours {
                    writer.state.doubtful_was_stored = !reply.is_empty();
                }
                if !reply.is_empty() {
                    writer.confirm()?;
                    return if ours { Ok(reply) } else { work(&mut writer) };
                }
                if ours && sent.elapsed().is_ok_and(|age| age > RECEIPT_TRUSTED) {
                    return Err(writer.link.peer.error(StoreFault::Unavailable, "the receipt is too old").into());
                }
                writer.state.unsettled = None;
            }
            work(&mut writer)
        });
        match outcome {
            Err(Error::Store(error)) if state.unsettled.is_some() && state.number > earlier => {
                // If the commit lands after all, this process must hear of it as it would of another's.
                wake.disown_commits();
                Err(error.into_unconfirmed().into())
            }
            outcome => outcome,
        }
    }
}

impl Writer<'_> {
    /// Begins the call of a script that starts with `commit.lua`.
    pub fn begin(&mut self, script: &'static Script) -> Call {
        self.state.number += 1;
        let mut call = self.server.keys.call(self.link, script);
        call.arg(self.state.id).arg(self.state.number).arg(&self.server.keys.channel).arg(self.wake.sender());
        call
    }

    pub fn commit(&mut self, call: &Call) -> Tried<Reply> {
        let sizes = call.command.args_iter().map(|arg| if let redis::Arg::Simple(arg) = arg { arg.len() } else { 0 });
        let extra = Duration::from_secs((sizes.sum::<usize>() / BYTES_PER_SECOND) as u64);
        if !extra.is_zero() {
            self.link.set_timeout(REPLY_TIMEOUT + extra)?;
        }
        let sent = SystemTime::now();
        let reply = self.link.run::<Reply>(call);
        if matches!(&reply, Err(Trouble::Lost(_))) || reply.as_ref().is_ok_and(|reply| !reply.is_empty()) {
            self.state.unsettled = Some(sent);
        }
        if !extra.is_zero() {
            self.link.set_timeout(REPLY_TIMEOUT)?;
        }
        let reply = reply?;
        if reply.is_empty() { Ok(reply) } else { self.confirm().map(|()| reply) }
    }

    /// See [`Situation::rollbacks`](crate::store::Situation::rollbacks).
    pub fn rollbacks(&self) -> u64 {
        self.state.rollbacks
    }

    pub fn was_doubtful_commit_stored(&self) -> bool {
        self.state.doubtful_was_stored
    }

    /// On a new connection, finds out whether the server still has the last commit that it confirmed.
    fn detect_rollback(&mut self) -> Tried<()> {
        if let Some((number, _)) = self.state.confirmed.filter(|&(_, link)| link != self.link.id) {
            let kept: u64 = self.link.run(self.server.keys.call(self.link, &RECEIPT).arg(self.state.id))?;
            self.state.rollbacks += u64::from(kept < number);
            self.state.confirmed = Some((number.min(kept), self.link.id));
        }
        Ok(())
    }

    fn settle(&mut self) -> Tried<Reply> {
        self.link.run(self.server.keys.call(self.link, &SETTLE).arg(self.state.id).arg(self.state.number))
    }

    /// Work that found nothing to write is acknowledged too, on the strength of what it read: a keyed submit may have
    /// found a task that no replica has. `WAIT` covers only this connection's writes, so this makes one.
    fn confirm_reads(&mut self) -> Tried<()> {
        if self.server.address.replicas == 0 {
            return Ok(());
        }
        let call = self.begin(&BARRIER);
        self.commit(&call).map(drop)
    }

    /// The last commit has taken effect. It stays unsettled until enough replicas have it.
    fn confirm(&mut self) -> Tried<()> {
        let wanted = self.server.address.replicas;
        if wanted > 0 {
            let have: u32 = self.link.ask(redis::cmd("WAIT").arg(wanted).arg(REPLICA_WAIT_MILLIS))?;
            if have < wanted {
                let short = format_args!("{have} of the {wanted} replicas asked for have it");
                return Err(Trouble::NotNow(self.link.peer.error(StoreFault::Unavailable, short)));
            }
        }
        self.state.unsettled = None;
        self.state.confirmed = Some((self.state.number, self.link.id));
        Ok(())
    }
}
