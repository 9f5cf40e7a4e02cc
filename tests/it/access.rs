//! Passwords, tokens, TLS, and pages on other origins.

use std::process::Command;

use hydralog::client::Target;
use hydralog::{Collector, Hydralog};

use crate::support::*;

#[test]
fn a_page_on_another_origin_can_neither_post_nor_read() {
    let server = serve(&[]);
    let status =
        |head: &str| request(&server.http, head, &events("u1", 1, &["installed"], "")).unwrap().0;
    assert_eq!(status(&format!("{POST}\r\nOrigin: http://example.test")), 403);
    assert_eq!(status("GET /timeline.json HTTP/1.1\r\nHost: example.test"), 403);
    assert_eq!(status("POST /v1/events HTTP/1.1\r\nContent-Type: text/plain"), 415);
    assert_eq!(server.rows("SELECT count(*) FROM episodes"), "0");
    assert_eq!(status(&format!("{POST}\r\nOrigin: http://{}", server.http)), 200);
}

#[test]
fn both_ports_need_tls_and_their_credentials() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let key = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let config = "sql_password_file: a\nsql_reader_password_file: r\nhttp_token_file: t\n\
                  tls_certificate_file: cert\ntls_key_file: key";
    for (name, text) in [
        ("cert", &*key.cert.pem()),
        ("key", &key.signing_key.serialize_pem()),
        ("a", "alpha\n"),
        ("r", "rho"),
        ("t", "tau\r\n"),
        ("c", config),
    ] {
        std::fs::write(path(name), text).unwrap();
    }
    let server = serve(&["--config", &path("c")]);
    let url = |login: &str| {
        format!(
            "{}?sslrootcert={}",
            server.url.replace("hydralog@", &format!("{login}@")),
            path("cert")
        )
    };
    let state = |url: String, sql: &str| {
        let result = block_on(async { url.parse::<Target>()?.connect().await?.query(sql).await });
        result.map_or_else(|error| error.code.unwrap_or(error.message), |_| "ok".into())
    };
    assert_eq!(state(url("hydralog:alpha"), "ALTER SYSTEM RESET ALL"), "ok");
    assert_eq!(state(url("reader:rho"), "SELECT * FROM episodes"), "ok");
    for sql in [
        "ALTER SYSTEM RESET ALL",
        "CREATE TABLE t (a int)",
        "ALTER SYSTEM RESTART CONTROLLER",
        "DROP CLUSTER quickstart",
    ] {
        assert_eq!(state(url("reader:rho"), sql), "42501");
    }
    for login in ["hydralog:rho", "nobody:alpha"] {
        assert_eq!(state(url(login), "SELECT 1"), "28P01");
    }
    assert_eq!(state(url("hydralog:alpha") + "&sslmode=disable", "SELECT 1"), "28000");

    assert!(post(&server.http, "").is_err(), "plaintext gets no answer");
    let report = |token: &str| {
        let hydralog = Hydralog::to_collector(
            Collector::new(format!("https://{}", server.http))
                .token(token)
                .root_certificate(path("cert")),
        )
        .unwrap();
        let _export = hydralog.recorder(0, 1).install(token, 0);
        hydralog.flush()
    };
    assert!(report("wrong").unwrap_err().to_string().contains("401"));
    report("tau").unwrap();
    assert_eq!(
        hydralog(&[
            "query",
            "--url",
            &url("reader:rho"),
            "--format",
            "csv",
            "SELECT export_id FROM episodes"
        ])
        .1,
        "export_id\ntau\n"
    );
}

#[test]
fn a_variable_that_asks_for_tls_is_obeyed() {
    let server = serve(&[]);
    for (name, value) in [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "system")] {
        let mut query = Command::new(BINARY);
        let (code, _, err) =
            run(query.env(name, value).args(["query", "--url", &server.url, "SELECT 1"]));
        assert!(code == 1 && err.contains("server does not support TLS"), "{name}: {err}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_certificate_that_openssl_makes_by_default_is_refused_with_the_command_for_a_good_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("c"), "tls_certificate_file: server.crt\ntls_key_file: server.key")
        .unwrap();
    let try_with = |command: &str| {
        let words = Vec::from_iter(command.split_whitespace());
        assert_eq!(run(Command::new(words[0]).args(&words[1..]).current_dir(&folder)).0, 0);
        let server = serve(&["--config", &path("c")]);
        let url = format!("{}?sslrootcert={}", server.url, path("server.crt"));
        let collector = Collector::new(format!("https://{}", server.http));
        let sender =
            Hydralog::to_collector(collector.root_certificate(path("server.crt"))).unwrap();
        let _export = sender.recorder(0, 1).install("u1", 0);
        let sent = sender.flush().map_or_else(|error| error.to_string(), |()| String::new());
        [hydralog(&["query", "--url", &url, "SELECT 1"]).2, sent]
    };
    let plain =
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=a";
    let errors = try_with(plain);
    assert!(
        errors.iter().all(|own| own.contains("marked as a certificate authority's")),
        "{errors:?}"
    );
    assert_eq!(try_with(errors[0].split_once("good one: ").unwrap().1), ["", ""]);
}
