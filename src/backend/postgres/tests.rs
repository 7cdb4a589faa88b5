//! The link and the session, on real servers.

use crate::simulation::postgres;

use super::Address;
use super::schema::Schema;
use super::server::Server;
use super::session::Session;
use super::statement::Statement;
use super::wake::{Poll, Wake};
use crate::backend::remote::trouble::{Conflict, Tried, Trouble};
use crate::store::Topics;
use crate::{Durability, Error, Result};
use std::sync::Arc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
const NOTES: Schema =
    Schema { name: "notes", format: 1, scripts: &["CREATE TABLE {schema}.notes (id int8 PRIMARY KEY)"] };

struct Node {
    server: Arc<Server>,
    session: Session,
    wake: Wake,
}

impl Node {
    fn open(url: &str) -> Self {
        Self::open_with(url, Durability::PowerLoss)
    }

    /// Its poll finds nothing, so all its news comes by `NOTIFY`.
    fn open_with(url: &str, durability: Durability) -> Self {
        let server = Arc::new(Server::open(Address::parse(url).unwrap(), durability, &NOTES).unwrap());
        let poll = Poll {
            when_direct: PATIENCE,
            when_pooled: PATIENCE,
            look: Box::new(|_, _| Ok(())),
            announce: "SELECT pg_notify($1, concat_ws(' ', $2, $3, $4, 0))",
        };
        Self { wake: Wake::new(server.clone(), poll), session: Session::new(), server }
    }

    /// Inserts in one round trip, and ends with `last` in another. Returns the reply and the count of rollbacks.
    fn add(&mut self, id: u64, last: &'static str) -> Result<(Vec<u64>, u64)> {
        let mut rollbacks = 0;
        let reply = self.session.write(&self.server, &self.wake, |writer| {
            rollbacks = writer.state.rollbacks;
            writer.transaction.run(&[insert(id)])?;
            let last = writer.with_ticket(last);
            writer.commit(&[last])
        })?;
        Ok((reply, rollbacks))
    }

    fn ids(&self) -> Vec<u64> {
        let ids = Statement::new("SELECT id FROM {schema}.notes ORDER BY id");
        self.server.read(|link| link.query(&ids)).unwrap().all().unwrap()
    }
}

const COMMITTED: &str = "SELECT {schema}.committed($1, '{7}')";

fn insert(id: u64) -> Statement {
    Statement::new("INSERT INTO {schema}.notes VALUES ($1)").bind(id)
}

#[track_caller]
fn done<T>(tried: Tried<T>) -> T {
    tried.map_err(Error::from).unwrap()
}

fn conflict<T>(tried: Tried<T>) -> Option<Conflict> {
    match tried {
        Err(Trouble::Conflict(conflict, _)) => Some(conflict),
        other => done(other.map(|_| None)),
    }
}

#[test]
fn arrays_with_nulls_come_back_as_they_went() {
    let blobs = vec![Some(vec![0, 255]), None, Some(Vec::new())];
    let numbers: Vec<_> = (0..100_000).map(|n| (n % 7 != 0).then_some(u64::MAX - n)).collect();
    let (small, texts) = (vec![None, Some(i32::MIN)], vec![Some("'{schema}' é"), None]);
    let echo =
        Statement::new("SELECT $1, $2, $3, $4, $5, $6").array(&blobs).array(&numbers).array(&small).array(&texts);
    let echo = echo.array(Vec::<i64>::new()).bind(None::<i16>);
    let rows = Node::open(&postgres::empty_store()).server.read(|link| link.query(&echo)).unwrap();
    assert!(
        rows.one::<(_, _, _, _, _, _)>().unwrap() == (blobs, numbers, small, texts, Vec::<i64>::new(), None::<i16>)
    );
}

#[test]
fn large_replies_do_not_block_the_rest_of_a_large_request() {
    let server = postgres::Server::start_with_tls("");
    let blob: Vec<u8> = (0..=250).cycle().take(12 << 20).collect();
    let echo = Statement::new("SELECT $1").bind(&blob);
    for mode in ["disable", "require"] {
        let mut link = done(Node::open(&format!("{}?sslmode={mode}", server.url())).server.connect());
        let results = done(link.run([&echo; 3]));
        assert_eq!(results.iter().filter(|rows| rows.one::<&[u8]>().unwrap() == blob).count(), 3);
    }
}

#[test]
fn only_a_commit_that_is_not_turned_down_writes() {
    let mut node = Node::open(&postgres::empty_store());
    let abandoned =
        node.session.write(&node.server, &node.wake, |writer| writer.transaction.run(&[insert(1)]).map(|_| vec![]));
    assert!(abandoned.unwrap().is_empty());
    assert_eq!(node.add(2, "SELECT {schema}.turn_down() WHERE $1 IS NOT NULL").unwrap(), (vec![], 0));
    for id in 3..=5 {
        assert_eq!(node.add(id, COMMITTED).unwrap(), (vec![7], 0));
    }
    assert_eq!(node.ids(), [3, 4, 5]);
    let receipts = Statement::new("SELECT count(*) FROM {schema}.taskloom_receipts");
    assert_eq!(node.server.read(|link| link.query(&receipts)).unwrap().one::<u64>().unwrap(), 1);
}

#[test]
fn conflicts_are_told_apart() {
    let node = Node::open(&postgres::empty_store());
    let (mut first, mut second) = (done(node.server.connect()), done(node.server.connect()));
    done(first.run(&[Statement::new("BEGIN"), insert(1)]));
    let impatient = Statement::new("SELECT set_config('lock_timeout', '10ms', true)");
    assert_eq!(conflict(second.run(&[impatient, insert(1)])), Some(Conflict::LockTimeout));

    done(second.run(&[Statement::new("BEGIN"), insert(2)]));
    let outcomes = std::thread::scope(|scope| {
        let crossing = scope.spawn(|| conflict(first.query(&insert(2))));
        [conflict(second.query(&insert(1))), crossing.join().unwrap()]
    });
    assert!(outcomes.contains(&Some(Conflict::Deadlock)) && outcomes.contains(&None), "{outcomes:?}");
    first.roll_back();
    second.roll_back();

    done(first.query(&insert(3)));
    assert_eq!(conflict(second.query(&insert(3))), Some(Conflict::Duplicate));
    done(first.run_script("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM {schema}.notes"));
    done(second.run_script("DELETE FROM {schema}.notes"));
    assert_eq!(conflict(first.run_script("DELETE FROM {schema}.notes")), Some(Conflict::Serialization));
}

#[test]
fn synchronous_commit_is_raised_for_one_transaction_and_never_lowered() {
    let setting = Statement::new("SELECT current_setting('synchronous_commit')");
    for (durability, configured, expected) in [
        (Durability::PowerLoss, "off", "on"),
        (Durability::PowerLoss, "remote_write", "on"),
        (Durability::PowerLoss, "remote_apply", "remote_apply"),
        (Durability::ProcessCrash, "off", "local"),
        (Durability::ProcessCrash, "on", "on"),
        (Durability::AsConfigured, "off", "off"),
    ] {
        let url = format!("{}&options=-c%20synchronous_commit%3D{configured}", postgres::empty_store());
        let mut node = Node::open_with(&url, durability);
        let written = node.session.write(&node.server, &node.wake, |writer| {
            assert_eq!(writer.transaction.run([&setting])?[0].one::<&str>()?, expected);
            let last = writer.with_ticket(COMMITTED);
            let reply = writer.commit(&[last])?;
            assert_eq!(writer.transaction.link.query(&setting)?.one::<&str>()?, configured);
            Ok(reply)
        });
        assert_eq!(written.unwrap(), [7]);
    }
}

#[test]
fn a_commit_that_a_promoted_standby_lacks_counts_as_a_rollback() {
    let mut primary = postgres::Server::start("");
    Node::open(&primary.url());
    let standby = primary.standby();
    let mut node =
        Node::open(&format!("postgres://app@127.0.0.1:{},127.0.0.1:{}/postgres", standby.port, primary.port));
    standby.promote();
    assert_eq!(node.add(1, COMMITTED).map(|(_, rollbacks)| rollbacks).unwrap(), 0);
    primary.kill();
    assert_eq!(node.add(2, COMMITTED).map(|(_, rollbacks)| rollbacks).unwrap(), 1);
    assert_eq!(node.add(3, COMMITTED).map(|(_, rollbacks)| rollbacks).unwrap(), 1);
    assert_eq!(node.ids(), [2, 3]);
}

#[test]
fn a_lost_commit_is_noticed_on_a_connection_that_lasts() {
    let mut node = Node::open(&postgres::empty_store());
    node.add(1, COMMITTED).unwrap();
    node.server.read(|link| link.run_script("TRUNCATE {schema}.notes, {schema}.taskloom_receipts")).unwrap();
    assert_eq!(node.add(2, COMMITTED).unwrap(), (vec![7], 1));
    assert_eq!(node.ids(), [2]);
}

#[test]
fn others_hear_of_the_topics_that_are_announced() {
    let url = postgres::empty_store();
    let (listener, other) = (Node::open(&url), Node::open(&url));
    assert_eq!(listener.wake.wait(PATIENCE).unwrap(), Some(Topics::ALL));
    let topics = |bits| Topics { tasks: crate::store::KindSet(bits), ..Topics::default() };
    listener.wake.announce(topics(1));
    other.wake.announce(topics(2));
    drop(other);
    assert_eq!(listener.wake.wait(PATIENCE).unwrap(), Some(topics(2)));
}

#[test]
fn a_pooler_is_told_from_a_server() {
    let server = postgres::shared_server();
    let pooler = postgres::PgBouncer::start(server.port);
    let is_pooled = |url: &str| done(Node::open(url).server.connect()).is_pooled;
    assert!(is_pooled(&pooler.url()) && !is_pooled(&server.url()));
}
