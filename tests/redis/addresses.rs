//! URLs: prefixes, databases, passwords, ACL users and TLS.

use crate::process::run;
use crate::support::redis::Server;
use crate::*;
use std::process::Command;

#[test]
fn prefixes_and_databases_keep_applications_apart() {
    let server = Server::start("");
    let urls = ["", "?prefix=shop", "/3?prefix=shop", "?prefix=a%20b"].map(|tail| server.url() + tail);
    for url in &urls {
        assert_fault(builder(1).open_existing(url), StoreFault::Missing, "no taskloom keys");
        client(url).submit(NOTE.task(url.clone())).unwrap();
        assert_eq!(channel(url).publish(url.clone()).unwrap(), 1);
    }
    for url in urls {
        assert_eq!(notes(&builder(1).open_existing(&url).unwrap()), [url]);
    }
    let keys: Vec<String> = server.run("KEYS *");
    assert!(keys.iter().all(|key| ["{taskloom}:", "{shop}:", "{a b}:"].iter().any(|tag| key.starts_with(tag))));
}

#[test]
fn a_password_is_used_and_never_shown() {
    let server = Server::start("requirepass s3cret/@,x");
    let url = |login: &str| format!("redis://{login}127.0.0.1:{}", server.port);
    let queue = worker(&url(":s3cret%2F%40,x@"));
    assert_runs_tasks(&queue);
    let mut shown = format!("{queue:?} {:?} {:?}", queue.health(), channel(&url(":s3cret%2F%40,x@")));
    for login in ["", ":s3cret@", "nobody:s3cret@"] {
        shown += &assert_fault(builder(1).open(url(login)), StoreFault::Unusable, "authentication failed");
    }
    let no_auth = Server::start("rename-command AUTH ''");
    shown += &assert_fault(builder(1).open(no_auth.url().replace("//", "//:s3cret@")), StoreFault::Unusable, "");
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[test]
fn a_redis_error_is_the_source_of_a_store_error_unless_it_quotes_the_password() {
    let server = Server::start("user shop on >s3cret ~* &* +@all -exists\nuser odd on >exists ~* &* +@all -exists");
    let open = |login| builder(1).open(server.url().replace("//", login)).unwrap_err();
    let error = open("//shop:s3cret@");
    let source: &::redis::RedisError = std::error::Error::source(&error).unwrap().downcast_ref().unwrap();
    assert_eq!(source.code(), Some("NOPERM"));

    // The server names the command that it refuses, which is this user's password too.
    let shown = assert_fault::<()>(Err(open("//odd:exists@")), StoreFault::Unusable, "'***'");
    assert!(!shown.contains("exists"), "{shown}");
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let server = Server::start("");
    for (url, complaint) in [
        ("redis://:s3cret/x@HOST", "percent-encode"),
        ("redis://:s3cret@HOST#insecure", "percent-encode"),
        ("redis://:s3cret@HOST/first", "must read"),
        ("redis://:s3cret", "must read"),
        ("redis://:s3cret@HOST,HOST", "several hosts"),
        ("redis://HOST?password=s3cret", "no parameter \"password\""),
        ("redis://HOST?ca=s3cret", "no parameter \"ca\""),
        ("redis://HOST?prefix={s3cret}", "brace"),
        ("redis://HOST?prefix=", "empty"),
        ("redis://HOST?replicas=s3cret", "whole number"),
        ("rediss://HOST?ca=/no/s3cret", "ca file"),
        ("redis+sentinel://:s3cret@HOST", "master=NAME"),
        ("redis+sentinal://:s3cret@HOST", "+sentinel"),
    ] {
        let error = builder(1).open(url.replace("HOST", &format!("127.0.0.1:{}", server.port))).unwrap_err();
        assert!(matches!(&error, Error::Invalid(why) if why.contains(complaint) && !why.contains("s3cret")), "{error}");
    }
}

#[test]
fn tls_checks_the_server_and_can_present_a_client_certificate() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["ours", "other"] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem \
             -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        run(Command::new("openssl").args(request.split(' ')).current_dir(&dir)).succeeds();
    }
    let dir = dir.path().display();
    let server = Server::start(&format!(
        "port 0\ntls-port $PORT\ntls-cert-file {dir}/ours.pem\ntls-key-file {dir}/ours.key\ntls-ca-cert-file {dir}/ours.pem"
    ));
    let url =
        |ca| format!("rediss://127.0.0.1:{}?ca={dir}/{ca}.pem&cert={dir}/ours.pem&key={dir}/ours.key", server.port);
    let _worker = worker(&url("ours"));
    assert_runs_tasks(&client(&url("ours")));
    assert_fault(builder(1).open(url("other")), StoreFault::Unavailable, "certificate");
}
