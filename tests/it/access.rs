//! Passwords, tokens, TLS, and pages on other origins.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Command;

use hydralog::client::{Client, Target};
use hydralog::{Collector, Hydralog};

use crate::hosts;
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

/// A server with these variables set.
fn serve_with(variables: &[(&str, &str)], args: &[&str]) -> Served {
    let mut command = Command::new(BINARY);
    command.envs(variables.iter().copied());
    start(command, args)
}

fn login(url: &str) -> Result<Client, String> {
    let connected = block_on(async { url.parse::<Target>()?.connect().await });
    connected.map_err(|error| format!("{} {}", error.code.unwrap_or_default(), error.message))
}

#[test]
fn credentials_on_one_port_close_the_other() {
    for password in ["HYDRALOG_SQL_PASSWORD", "HYDRALOG_SQL_READER_PASSWORD"] {
        let server = serve_with(&[(password, "alpha")], &[]);
        let with_token = format!("{POST}\r\nAuthorization: Bearer alpha");
        for head in [POST, &with_token, "GET / HTTP/1.1", "GET /metrics HTTP/1.1"] {
            let (status, reply) = request(&server.http, head, "").unwrap();
            assert!(status == 401 && reply.contains("HYDRALOG_HTTP_TOKEN"), "{head}: {reply}");
        }
        assert_eq!(request(&server.http, "GET /healthz HTTP/1.1", "").unwrap().0, 200);
    }
    let server = serve_with(&[("HYDRALOG_HTTP_TOKEN", "tau")], &[]);
    let refusal = login(&server.url).err().unwrap();
    assert!(refusal.starts_with("28000") && refusal.contains("HYDRALOG_SQL_PASSWORD"), "{refusal}");
}

#[test]
fn a_token_does_not_travel_in_the_clear_unless_a_proxy_ends_tls() {
    // No machine has this address, so nothing ever listens beyond loopback.
    let said = |more: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(["serve", "--sql-addr", "127.0.0.1:0", "--http-addr", "192.0.2.1:0"]);
        run(command.args(more).env("HYDRALOG_HTTP_TOKEN", "tau")).2
    };
    assert!(said(&[]).contains("its token would travel in the clear"), "{}", said(&[]));
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "behind_tls_proxy: true").unwrap();
    for more in [&["--behind-tls-proxy"][..], &["--config", config.path().to_str().unwrap()]] {
        assert!(said(more).contains("cannot listen on 192.0.2.1:0"), "{}", said(more));
    }
}

#[test]
fn a_token_is_what_a_header_can_carry_of_it() {
    let server = serve_with(&[("HYDRALOG_HTTP_TOKEN", " tau \t\n")], &[]);
    let head = format!("{POST}\r\nAuthorization: Bearer tau");
    assert_eq!(request(&server.http, &head, "").unwrap().0, 200);
    for (token, why) in [("  ", "is empty"), ("two\nlines", "has a line break")] {
        let mut command = Command::new(BINARY);
        command.args(["serve", "--sql-addr", "192.0.2.1:0"]).env("HYDRALOG_HTTP_TOKEN", token);
        assert!(run(&mut command).2.contains(why), "{token:?}");
    }
}

#[test]
fn idle_readers_lock_out_neither_the_gate_nor_the_admin() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "max_connections: 8").unwrap();
    let passwords = [("HYDRALOG_SQL_PASSWORD", "alpha"), ("HYDRALOG_SQL_READER_PASSWORD", "rho")];
    let server = serve_with(&passwords, &["--config", config.path().to_str().unwrap()]);
    let url = |login: &str| server.url.replace("hydralog@", &format!("{login}@"));
    block_on(async {
        let (mut held, mut counts) = (Vec::new(), Vec::new());
        for url in
            [url("reader:rho") + "?application_name=pool", url("reader:rho"), url("hydralog:alpha")]
        {
            let refusal = loop {
                match url.parse::<Target>().unwrap().connect().await {
                    Ok(client) => held.push(client),
                    Err(refusal) => break refusal,
                }
            };
            assert_eq!(refusal.code.as_deref(), Some("53300"));
            counts.push(held.len());
        }
        assert_eq!(counts, [6, 7, 8]);
    });
}

#[test]
#[cfg(unix)]
fn a_new_data_directory_is_for_its_owner_or_the_group_that_it_was_made_for() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    for (name, before, after) in
        [("a/b", None, 0o700), ("c", Some(0o755), 0o700), ("d", Some(0o750), 0o750)]
    {
        let path = folder.path().join(name);
        if let Some(mode) = before {
            std::fs::create_dir(&path).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        }
        drop(serve(&["--data-dir", path.to_str().unwrap()]));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, after, "{name}");
    }
}

#[test]
#[cfg(unix)]
fn a_data_directory_that_everybody_could_read_is_closed_and_one_that_is_shared_stays_so() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    drop(serve(&["--data-dir", path.to_str().unwrap()]));
    for (before, after) in [(0o755, 0o700), (0o775, 0o700), (0o711, 0o700), (0o750, 0o750)] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(before)).unwrap();
        drop(serve(&["--data-dir", path.to_str().unwrap()]));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, after, "{before:o}");
    }
}

/// A server with a new certificate for `localhost`, and the roots that trust it.
fn serve_with_certificate(folder: &std::path::Path) -> (Served, rustls::RootCertStore) {
    let key = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let config = "tls_certificate_file: cert\ntls_key_file: key";
    for (name, text) in
        [("cert", &*key.cert.pem()), ("key", &key.signing_key.serialize_pem()), ("c", config)]
    {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add(key.cert.der().clone()).unwrap();
    (serve(&["--config", folder.join("c").to_str().unwrap()]), roots)
}

#[test]
fn a_client_that_begins_with_tls_is_served_or_told_that_there_is_none() {
    let folder = tempfile::tempdir().unwrap();
    let (secure, roots) = serve_with_certificate(folder.path());
    #[allow(deprecated, reason = "it is the provider that hydralog uses")]
    let tls = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let tls = tls.with_safe_default_protocol_versions().unwrap();
    let mut tls = tls.with_root_certificates(roots).with_no_client_auth();
    tls.alpn_protocols = vec![b"postgresql".into()];
    let greet = |server: Served| {
        let client =
            rustls::ClientConnection::new(tls.clone().into(), "localhost".try_into().unwrap());
        let mut stream = rustls::StreamOwned::new(client.unwrap(), sql_socket(&server));
        let mut first = [0];
        stream.write_all(STARTUP).and_then(|()| stream.read_exact(&mut first))?;
        std::io::Result::Ok((first, stream.conn.alpn_protocol().map(Vec::from)))
    };
    assert_eq!(greet(secure).unwrap(), (*b"R", Some(b"postgresql".into())));
    assert!(greet(serve(&[])).unwrap_err().to_string().contains("HandshakeFailure"));
}

#[test]
fn a_host_says_on_stderr_that_it_does_not_trust_the_collector() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let server = serve_with_certificate(folder.path()).0;
    let mut command = hosts::command(&["hydrates", &format!("https://{}", server.http)]);
    let mut host = Process(command.stderr(std::process::Stdio::piped()).spawn().unwrap());
    let (said, heard) = std::sync::mpsc::channel();
    let mut lines = BufReader::new(host.0.stderr.take().unwrap()).lines();
    std::thread::spawn(move || said.send(lines.next()));
    // Any failure is said after half a minute.
    let line = heard.recv_timeout(std::time::Duration::from_secs(25)).unwrap().unwrap().unwrap();
    assert!(
        line.starts_with("hydralog: the collector at") && line.contains("certificate"),
        "{line}"
    );
}
