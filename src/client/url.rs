//! Reads a connection's URL as libpq does, with its environment variables for what is left out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;

/// The parameters that only a URL's query can give, and the variable for each.
const VARIABLES: [(&str, &str); 9] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// The settings, and the file of the certificates to trust in place of the system's. A URL may hold
/// a password, so no error repeats it.
pub(super) fn read(
    url: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<(Config, Option<PathBuf>), String> {
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    let unreadable = || "the URL is not of the form postgres://user@host:port/database".to_owned();
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut parameters = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or_else(unreadable)?;
        parameters.insert(key, percent_decode_str(value).decode_utf8_lossy().into_owned());
    }
    // `host=… port=…` is no URL, but tokio-postgres reads it too.
    let is_url = base.contains("://");
    for (key, name) in VARIABLES {
        if !parameters.contains_key(key) && (is_url || !base.contains(key)) {
            parameters.extend(variable(name).map(|value| (key, value)));
        }
    }
    let root = parameters.remove("sslrootcert");
    let mode = match parameters.get("sslmode").map(String::as_str) {
        Some("verify-ca" | "verify-full") => Some("require"),
        Some("allow") => Some("prefer"),
        None if root.is_some() && !base.contains("sslmode=") => Some("require"),
        _ => None,
    };
    parameters.extend(mode.map(|mode| ("sslmode", mode.into())));
    let (mut text, mut separator) = (base.to_owned(), '?');
    if let Some(port) = variable("PGPORT").filter(|_| !parameters.contains_key("port")) {
        text = with_port(&text, &port);
    }
    for (key, value) in &parameters {
        let encoded = utf8_percent_encode(value, NON_ALPHANUMERIC);
        if format!("postgres://?{key}={encoded}").parse::<Config>().is_err() {
            let source = VARIABLES.iter().find(|own| own.0 == *key && !query.contains(key));
            let name = source.map_or(*key, |own| own.1);
            return Err(format!("{name:.40} is not a setting, or not a value, that is supported"));
        }
        text += &match is_url {
            true => format!("{}{key}={encoded}", std::mem::replace(&mut separator, '&')),
            false => format!(" {key}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'")),
        };
    }
    let mut config: Config = text.parse().map_err(|_| unreadable())?;
    if config.get_hosts().is_empty() {
        variable("PGHOST").ok_or_else(unreadable)?.split(',').for_each(|own| _ = config.host(own));
    }
    if let ([], Some(port)) = (config.get_ports(), variable("PGPORT")) {
        config.port(port.parse().map_err(|_| "PGPORT is not a port")?);
    }
    if config.get_user().is_none() {
        config.user(variable("PGUSER").unwrap_or("hydralog".into()));
    }
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if let (None, Some(database)) = (config.get_dbname(), variable("PGDATABASE")) {
        config.dbname(database);
    }
    if config.get_application_name().is_none() {
        config.application_name(crate::pg::OWN_APPLICATION);
    }
    Ok((config, root.filter(|root| root != "system").map(PathBuf::from)))
}

/// Gives a port to the URL's host if it has none, where tokio-postgres would assume 5432.
fn with_port(url: &str, port: &str) -> String {
    let Some(start) = url.find('@').map(|at| at + 1).or(url.find("://").map(|at| at + 3)) else {
        return url.into();
    };
    let (host, rest) = url[start..].split_at(url[start..].find('/').unwrap_or(url.len() - start));
    let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
    if host.is_empty() || has_port {
        url.into()
    } else {
        format!("{}{host}:{port}{rest}", &url[..start])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(url: &str, variables: &str) -> String {
        let variable = |name: &str| {
            let mut all = variables.split(' ').filter_map(|pair| pair.split_once('='));
            all.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        match read(url, variable) {
            Ok((own, root)) => format!(
                "{:?}{:?} {} {:?} {:?} {root:?}",
                own.get_hosts(),
                own.get_ports(),
                own.get_user().unwrap(),
                own.get_dbname(),
                own.get_ssl_mode()
            ),
            Err(message) => message,
        }
    }

    #[test]
    fn variables_fill_in_what_the_url_leaves_out() {
        let all = "PGHOST=e PGPORT=7 PGUSER=v PGDATABASE=b PGSSLMODE=verify-full PGSSLROOTCERT=r";
        for (url, variables, expected) in [
            ("postgres://", all, r#"[Tcp("e")][7] v Some("b") Require Some("r")"#),
            ("postgres://h/d", all, r#"[Tcp("h")][7] v Some("d") Require Some("r")"#),
            ("host=h", all, r#"[Tcp("h")][7] v Some("b") Require Some("r")"#),
            (
                "postgres://u:p@h:1/d?sslmode=disable&sslrootcert=system",
                all,
                r#"[Tcp("h")][1] u Some("d") Disable None"#,
            ),
            (
                "postgres://h",
                "PGSSLROOTCERT=system",
                r#"[Tcp("h")][5432] hydralog None Require None"#,
            ),
            ("postgres://h", "PGSSLMODE=", r#"[Tcp("h")][5432] hydralog None Prefer None"#),
            (
                "postgres://h",
                "PGSSLMODE=verify",
                "PGSSLMODE is not a setting, or not a value, that is supported",
            ),
        ] {
            assert_eq!(summary(url, variables), expected, "{url}");
        }
    }
}
