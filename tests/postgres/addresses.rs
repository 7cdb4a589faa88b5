//! URLs as people write them.

use crate::*;

#[test]
fn every_form_of_url_reaches_the_same_store() {
    let server = Server::start("");
    let (port, dir) = (server.port, server.dir().to_str().unwrap());
    let urls = [
        server.url(),
        format!("postgresql://app@localhost:{port}/postgres?sslmode=disable&connect_timeout=20"),
        format!("postgres://%61pp:@127.0.0.1:{port}/p%6fstgres?schema=taskloom&target_session_attrs=read-write"),
        format!("postgres:///postgres?host={dir}&port={port}&user=app&sslmode=require"),
        format!("postgres://app@{}:{port}?dbname=postgres", encoded(dir)),
        format!("postgres://app@{}%2Fnone,127.0.0.1:{port}/postgres", encoded(dir)),
    ];
    for (url, seq) in urls.iter().zip(1..) {
        assert_eq!(publish(&channel(url), "hello"), seq, "{url}");
    }
}

#[test]
fn a_store_has_three_connections_under_its_name_and_listens_only_for_subscribers() {
    let news = channel(&format!("{}&application_name=a%20b+c", empty_store()));
    let count = || shared_server().run("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'a b+c'");
    let events = news.events(0).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| news.events(publish(&news, "hello")).unwrap());
        }
    });
    for (expected, then_drop) in
        [("3", Box::new(events) as Box<dyn Send + '_>), ("2", Box::new(news)), ("0", Box::new(()))]
    {
        eventually(&format!("there are {expected} connections"), || (count() == expected).then_some(()));
        drop(then_drop);
    }
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    // Were one taken, it would lead to a socket that does not exist.
    let dir = tempfile::tempdir().unwrap();
    let host = encoded(dir.path().to_str().unwrap());
    let with = |parameters: &str| format!("postgres://app:hunter2@{host}/db?{parameters}");
    for (url, complaint) in [
        (format!("postgres://app:hunter2/x@{host}/db"), "percent-encode"),
        (format!("postgres://app:hunter2?x@{host}/db"), "percent-encode"),
        (format!("postgres://{host}:hunter2/db"), "it must read"),
        (format!("postgres:app:hunter2@{host}"), "a postgres:// URL"),
        (format!("host={host} password=hunter2"), "as a postgres:// URL"),
        (with("password=a&hunter2=b"), "unknown parameter"),
        (with("hunter2"), "name=value"),
        (with("port=1,2"), "one for each host"),
        (with("schema="), "1 to 63 bytes"),
        (with(&format!("schema={}", "s".repeat(64))), "1 to 63 bytes"),
        (with("schema=a%00b"), "NUL"),
        (with("connect_timeout=hunter2"), "whole number"),
        (with("sslmode=hunter2"), "sslmode must be"),
        (with("sslmode=verify-ca"), "needs an sslrootcert"),
        (with("sslmode=require&sslrootcert=system"), "needs sslmode=verify-full"),
        (with("sslrootcert=hunter2"), "cannot be read"),
        (with("sslcert=hunter2"), "go together"),
        (with("channel_binding=require"), "channel_binding"),
        (with("target_session_attrs=standby"), "primary"),
    ] {
        let error = open(&url).map(drop).unwrap_err();
        assert!(matches!(&error, Error::Invalid(why) if why.contains(complaint)), "{url}: {error}");
        assert!(!shown(&error).contains("hunter2"), "{error}");
    }
}
