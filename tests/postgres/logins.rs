//! Passwords and TLS.

use crate::*;

#[test]
fn a_password_is_proved_by_scram_and_never_shown() {
    const PASSWORD: &str = "hunter2 @/?#%é";
    let server = Server::start("");
    server.run(&format!("CREATE ROLE guarded LOGIN PASSWORD '{PASSWORD}' IN ROLE app"));
    let url = |password: &str| server.url().replace("app@", &format!("guarded:{}@", encoded(password)));
    assert_works(&url(PASSWORD));
    assert_works(&format!("{}?password={}", url("overridden"), encoded(PASSWORD)));

    let config: taskloom::Config = serde_json::from_value(serde_json::json!({"store": url(PASSWORD)})).unwrap();
    let texts = [
        assert_fault(open(&url("hunter2")), StoreFault::Unusable, "password authentication failed"),
        // The server quotes the name of the database.
        assert_fault(open(&format!("{}?dbname={}", url(PASSWORD), encoded(PASSWORD))), StoreFault::Unusable, "***"),
        format!("{:?} {:?} {config:?}", open(&url(PASSWORD)).unwrap(), channel(&url(PASSWORD))),
    ];
    for text in texts {
        assert!(!text.contains("hunter2") && !text.contains(&encoded("hunter2")), "{text}");
    }
}

#[test]
fn older_ways_to_send_a_password_work() {
    let mut server = Server::start("password_encryption = md5");
    server.run("ALTER ROLE app PASSWORD 'hunter2'");
    for method in ["md5", "password"] {
        std::fs::write(server.dir().join("data/pg_hba.conf"), format!("host all all 127.0.0.1/32 {method}")).unwrap();
        server.restart();
        assert_works(&server.url().replace("app@", "app:hunter2@"));
        assert_fault(open(&server.url().replace("app@", "app:wrong@")), StoreFault::Unusable, "authentication failed");
    }
}

#[test]
fn each_sslmode_checks_what_it_says() {
    let server = Server::start_with_tls("");
    let url = |host: &str, parameters: &str| {
        let parameters = parameters.replace("DIR", server.dir().to_str().unwrap());
        format!("postgres://app@{host}:{}/postgres?{parameters}", server.port)
    };
    let accepted = [
        ("127.0.0.1", "sslmode=disable", "f|"),
        ("127.0.0.1", "", "t|"),
        ("127.0.0.1", "sslmode=require", "t|"),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/ca.crt", "t|"),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/ca.crt", "t|"),
        ("localhost", "sslcert=DIR/client.crt&sslkey=DIR/client.key", "t|/CN=app"),
    ];
    for (n, (host, parameters, expected)) in accepted.into_iter().enumerate() {
        let news = channel(&url(host, &format!("{parameters}&application_name=n{n}")));
        publish(&news, "hello");
        let seen = "SELECT DISTINCT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)";
        assert_eq!(server.run(&format!("{seen} WHERE application_name = 'n{n}'")), expected, "{parameters}");
    }
    for (host, parameters) in [
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=DIR/ca.crt"),
        ("localhost", "sslmode=verify-full&sslrootcert=DIR/other.crt"),
        ("localhost", "sslmode=verify-ca&sslrootcert=DIR/other.crt"),
        ("localhost", "sslmode=require&sslrootcert=DIR/other.crt"),
        ("localhost", "sslrootcert=system"),
    ] {
        assert_fault(open(&url(host, parameters)), StoreFault::Unusable, "invalid peer certificate");
    }
}

#[test]
fn a_server_without_tls_is_refused_if_it_is_required() {
    assert_fault(open(&format!("{}&sslmode=require", empty_store())), StoreFault::Unusable, "offers no TLS");
}
