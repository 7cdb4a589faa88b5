//! Servers that are refused.

use crate::*;

#[test]
fn a_server_that_does_not_sync_cannot_keep_power_loss() {
    let server = Server::start("fsync = off");
    assert_fault(open(&server.url()), StoreFault::Unusable, "fsync is off");
    assert_eq!(server.run("SELECT to_regnamespace('taskloom')"), "");
    for (durability, seq) in [(Durability::ProcessCrash, 1), (Durability::AsConfigured, 2)] {
        let channels = PersistentChannels::open_with(server.url(), durability).unwrap();
        assert_eq!(publish(&channels.channel("news"), "hello"), seq);
    }
}

#[test]
fn a_database_in_another_encoding_is_refused() {
    shared_server().run("CREATE DATABASE latin OWNER app ENCODING LATIN1 TEMPLATE template0");
    assert_fault(open(&format!("{}&dbname=latin", empty_store())), StoreFault::Unusable, "needs UTF8");
}

#[test]
fn a_standby_is_unavailable_until_it_is_promoted() {
    let primary = Server::start("");
    let standby = primary.standby();
    assert_fault(open(&standby.url()), StoreFault::Unavailable, "it is a standby");
    standby.promote();
    assert_works(&standby.url());
}
