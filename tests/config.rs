//! Settings from files and variables.

use std::process::Command;
use std::time::Duration;
use taskloom::{Builder, Config, Durability, Kind, Queue};

const URL: &str = "nosuch://user:hunter2@localhost/0";
const JOB: Kind<u32> = Kind::new("job");

fn json(text: &str) -> Result<Config, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

fn var(name: &str, value: &str) -> Result<Config, String> {
    Config::default().with_vars([(name, value)]).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_sets(config: Config, builder: Builder) {
    assert_eq!(format!("{:?}", config.builder()), format!("{builder:?}"));
}

#[test]
fn toml_json_and_variables_set_what_the_builder_sets() {
    let builder = || {
        Queue::builder()
            .workers(7)
            .durability(Durability::ProcessCrash)
            .lease(Duration::from_secs(90))
            .max_queued(11)
            .retention(Duration::from_secs(7 * 86_400))
            .keep_finished(12)
            .rest_after(13, Duration::from_millis(250))
    };
    let text = r#"
        workers = 7
        durability = "process_crash"
        lease = "1m 30s"
        max_queued = 11
        retention = "7d"
        keep_finished = 12
        rest_after = 13
        rest_for = "250ms"
    "#;
    assert_sets(toml::from_str(text).unwrap(), builder());
    let table: toml::Table = text.parse().unwrap();
    assert_sets(json(&serde_json::to_string(&table).unwrap()).unwrap(), builder());
    let vars = table
        .iter()
        .map(|(key, value)| (format!("TASKLOOM_{}", key.to_uppercase()), value.to_string().replace('"', "")));
    assert_sets(Config::default().with_vars(vars).unwrap(), builder());
}

#[test]
fn an_empty_source_gives_the_defaults() {
    assert_sets(toml::from_str("").unwrap(), Queue::builder());
}

#[test]
fn variables_override_only_what_they_name() {
    let file = json(r#"{"workers": 3, "lease": "5s", "retention": "1h", "max_queued": null}"#).unwrap();
    let vars = [("TASKLOOM_WORKERS", "9"), ("TASKLOOM_RETENTION", "none"), ("WORKERS", "not ours")];
    assert_sets(file.with_vars(vars).unwrap(), Queue::builder().workers(9).lease(Duration::from_secs(5)));
}

#[test]
fn the_command_lines_token_may_be_in_the_same_environment() {
    assert_eq!(var("TASKLOOM_TOKEN", "sixteen-characters").unwrap(), Config::default());
}

#[test]
fn the_environment_is_read_only_when_asked() {
    if std::env::var_os("CONFIG_TEST_CHILD").is_some() {
        assert_ne!(Config::default(), var("TASKLOOM_KEEP_FINISHED", "5").unwrap());
        return assert_sets(Config::default().with_env().unwrap(), Queue::builder().keep_finished(5));
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "the_environment_is_read_only_when_asked"])
        .envs([("CONFIG_TEST_CHILD", "1"), ("TASKLOOM_KEEP_FINISHED", "5")])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("1 passed"), "{child:?}");
}

#[test]
fn durations_read_as_people_write_them() {
    for (text, seconds) in
        [("30s", 30), ("5m", 300), ("1.5h", 5400), ("2 days", 172_800), ("1w", 604_800), ("PT1M", 60)]
    {
        assert_sets(var("TASKLOOM_LEASE", text).unwrap(), Queue::builder().lease(Duration::from_secs(seconds)));
    }
    for text in ["30", "", "soon", "-5s", "5s ago", "1 month", "1y", "99999999999999999999s"] {
        assert!(var("TASKLOOM_RETENTION", text).unwrap_err().contains("expected a duration"), "{text}");
    }
}

#[test]
fn a_misspelt_or_repeated_key_is_named() {
    let error = json(r#"{"wokers": 2}"#).unwrap_err();
    assert!(error.contains("\"wokers\"") && error.contains("workers"), "{error}");
    let error = var("TASKLOOM_WOKERS", "2").unwrap_err();
    assert!(error.contains("\"TASKLOOM_WOKERS\"") && error.contains("TASKLOOM_WORKERS"), "{error}");
    assert!(json(r#"{"workers": 2, "workers": 3}"#).unwrap_err().contains("\"workers\" is given twice"));
    assert!(!json(r#"{"a\n\u001b[2J": 2}"#).unwrap_err().contains(char::is_control));
}

#[test]
fn a_bad_value_is_refused_by_the_name_of_its_key() {
    let cases = [
        ("workers", "0"),
        ("workers", "4097"),
        ("workers", "1.5"),
        ("durability", "\"fast\""),
        ("lease", "30"),
        ("lease", "\"1ms\""),
        ("max_queued", "0"),
        ("keep_finished", "-1"),
        ("rest_after", "4294967296"),
        ("store", "\"\""),
    ];
    for (key, value) in cases {
        let error = json(&format!(r#"{{"{key}": {value}}}"#)).unwrap_err();
        assert!(error.starts_with(&format!("bad value for {key:?}")), "{error}");
        let name = format!("TASKLOOM_{}", key.to_uppercase());
        assert!(var(&name, value.trim_matches('"')).unwrap_err().contains(&name));
    }
    assert!(var("TASKLOOM_DURABILITY", "fast").unwrap_err().contains("process_crash"));
    let error = toml::from_str::<Config>("workers = 1\nlease = 5\n").unwrap_err();
    assert!(error.to_string().contains("line 2"), "{error}");
}

#[cfg(unix)]
#[test]
fn bytes_that_are_not_text_matter_only_in_our_own_variables() {
    use std::os::unix::ffi::OsStrExt;
    let bytes = std::ffi::OsStr::from_bytes(b"\xff");
    assert!(Config::default().with_vars([(bytes, bytes)]).is_ok());
    assert!(Config::default().with_vars([("TASKLOOM_STORE", bytes)]).unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn a_password_is_never_shown() {
    let config = var("TASKLOOM_STORE", URL).unwrap();
    assert_eq!(config.store().unwrap().as_os_str(), URL);
    let mut shown = vec![format!("{config:#?} {:?}", config.clone().builder())];
    shown.push(format!("{:?}", config.builder().open_configured().unwrap_err()));
    let mistyped = var("TASKLOOM_STORE", "redis:/:hunter2@localhost/0").unwrap();
    shown.push(format!("{:?}", mistyped.builder().open_configured().unwrap_err()));
    shown.push(json(&format!("{URL:?}")).unwrap_err());
    shown.push(json(&format!(r#"{{"store": [{URL:?}]}}"#)).unwrap_err());
    for key in ["stor", "workers", "durability", "lease", "retention"] {
        shown.push(json(&format!("{{{key:?}: {URL:?}}}")).unwrap_err());
        shown.push(var(&format!("TASKLOOM_{}", key.to_uppercase()), URL).unwrap_err());
        let table: toml::Table = format!("{key} = {URL:?}").parse().unwrap();
        shown.push(format!("{0} {0:?}", table.try_into::<Config>().unwrap_err()));
    }
    assert!(shown.iter().all(|text| !text.contains("hunter2")), "{shown:#?}");
}

#[test]
fn the_configured_store_is_opened_and_none_is_never_taken_for_memory() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("jobs.db");
    let open = |store: &str| var("TASKLOOM_STORE", store).unwrap().builder().open_configured().unwrap();
    open(path.to_str().unwrap()).submit(JOB.task(1)).unwrap();
    assert_eq!(Queue::builder().open(&path).unwrap().counts(JOB).unwrap().queued, 1);

    assert_eq!(var("TASKLOOM_STORE", ":memory:").unwrap().store(), None);
    open(":memory:").submit(JOB.task(1)).unwrap();
    assert_eq!(open(":memory:").counts(JOB).unwrap().queued, 0);
    assert!(Queue::builder().open_configured().unwrap_err().to_string().contains("no store is configured"));
}

#[test]
fn variables_that_kubernetes_and_docker_set_for_a_service_are_passed_over() {
    let endings = [
        ("SERVICE_HOST", "10.0.0.11"),
        ("SERVICE_PORT", "9094"),
        ("SERVICE_PORT_WEB_UI", "9094"),
        ("PORT", "tcp://10.0.0.11:9094"),
        ("PORT_9094_TCP", "tcp://10.0.0.11:9094"),
        ("PORT_9094_TCP_PROTO", "tcp"),
        ("PORT_9094_UDP_PORT", "9094"),
        ("PORT_9094_SCTP_ADDR", "10.0.0.11"),
        ("PORT_9094_TCP_PORT_END", "9099"),
        ("NAME", "/web/taskloom"),
        ("ENV_TASKLOOM_WORKERS", "3"),
        ("ENV_lang", "C"),
    ];
    for service in ["TASKLOOM", "TASKLOOM_BOARD", "TASKLOOM_STORE", "TASKLOOM_WORKERS_2"] {
        for (ending, value) in endings {
            assert_eq!(var(&format!("{service}_{ending}"), value), Ok(Config::default()));
        }
    }
    for typo in ["TASKLOOM_WORKER", "TASKLOOM_STORE_NAME", "TASKLOOM_STORE_HOST", "TASKLOOM_EXPORT", "TASKLOOM_"] {
        assert!(var(typo, "jobs.db").unwrap_err().contains("there is no setting"), "{typo}");
    }
}

#[test]
fn each_final_status_can_have_its_own_retention() {
    use taskloom::Status::{Cancelled, Completed, Failed};
    let hour = Duration::from_secs(3600);
    let file = json(r#"{"retention_failed": "2h", "retention_cancelled": "none", "retention_completed": "1s"}"#);
    let config = file.unwrap().with_vars([("TASKLOOM_RETENTION_COMPLETED", "1h")]).unwrap();
    let builder = Queue::builder().retention_for(Completed, hour).retention_for(Failed, 2 * hour);
    assert_sets(config, builder.retention_for(Cancelled, None));
}
