//! The `$` commands: which there are, what arguments they take, and what they do.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Component, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::check::describe;
use super::failure::Fault;
use super::parse::{Command, Kind};
use super::runner::{Runner, within};
use crate::client::{Client, Target};
use crate::ledger::parse_duration;
use crate::{Hydralog, events, suggest};

const SLEEP: &str = "sleep-is-probably-flaky-i-have-justified-my-need-with-a-comment";

/// Name, required arguments, optional ones (`*` is any), and whether it takes a body.
const ACTIONS: [(&str, &[&str], &[&str], bool); 21] = [
    ("set", &[], &["*"], true),
    ("set-arg-default", &[], &["*"], true),
    ("set-from-sql", &["var"], &[], true),
    ("set-from-file", &[], &["*"], false),
    ("set-regex", &["match"], &["replacement"], false),
    ("unset-regex", &[], &[], false),
    ("set-sql-timeout", &["duration"], &["force"], false),
    ("set-max-tries", &["max-tries"], &[], false),
    ("postgres-connect", &["name", "url"], &[], false),
    ("postgres-execute", &["connection"], &["background"], true),
    ("skip-if", &[], &[], true),
    ("skip-end", &[], &[], false),
    (SLEEP, &["duration"], &[], false),
    ("random-sleep", &["duration"], &[], false),
    ("nop", &[], &["*"], true),
    ("file-append", &["path"], &["repeat"], true),
    ("file-delete", &["path"], &[], false),
    ("lifecycle-ingest", &[], &["path"], true),
    ("clock-freeze", &[], &[], false),
    ("clock-advance", &["by"], &[], false),
    ("always", &["name"], &[], true),
];

/// Finds unknown actions and arguments before anything runs.
pub(super) fn validate(commands: &[Command]) -> Result<(), Fault> {
    let hint = |similar: Option<&str>| {
        similar.map(|name| format!("\nhint: did you mean \"{name}\"?")).unwrap_or_default()
    };
    for command in commands {
        let Kind::Action { name, args } = &command.kind else { continue };
        let fail = |message| Err(Fault::syntax(command.at, message));
        let Some((_, required, optional, has_body)) =
            ACTIONS.iter().find(|action| action.0 == name)
        else {
            return fail(format!(
                "unknown action \"{name}\"{}",
                hint(suggest::closest(name, ACTIONS.map(|action| action.0)))
            ));
        };
        let known = || required.iter().chain(*optional).copied();
        if let Some((key, _)) =
            args.iter().find(|(key, _)| known().all(|known| known != key && known != "*"))
        {
            return fail(format!(
                "unknown argument \"{key}\" for {name}{}",
                hint(suggest::closest(key, known()))
            ));
        }
        if let Some(missing) =
            required.iter().find(|required| args.iter().all(|(key, _)| key != *required))
        {
            return fail(format!("{name} needs the argument \"{missing}\""));
        }
        if let Some(line) = command.body.first().filter(|_| !has_body) {
            return Err(Fault::syntax(
                line.span.start,
                format!("{name} takes no body; a command starts with >, !, ? or $"),
            ));
        }
    }
    Ok(())
}

struct Args(BTreeMap<String, String>);

impl Args {
    fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    fn parsed<T>(
        &self,
        key: &str,
        what: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.0
            .get(key)
            .map(|text| parse(text).ok_or_else(|| format!("{key}=\"{text}\" is not {what}")))
            .transpose()
    }

    fn duration(&self, key: &str) -> Result<Duration, String> {
        Ok(self.parsed(key, "a duration such as 500ms or 5m", parse_duration)?.unwrap_or_default())
    }

    fn flag(&self, key: &str) -> Result<bool, String> {
        Ok(self.parsed(key, "true or false", |text| {
            if text.is_empty() { Some(true) } else { text.parse().ok() }
        })? == Some(true))
    }

    fn count(&self, key: &str) -> Result<usize, String> {
        Ok(self.parsed(key, "a whole number", |text| text.parse().ok())?.unwrap_or(1))
    }
}

impl Runner<'_> {
    pub async fn action(
        &mut self,
        command: &Command,
        name: &str,
        args: &[(String, String)],
    ) -> Result<(), String> {
        let expand =
            |(key, value): &(String, String)| Ok((key.clone(), self.variables.expand(value)?));
        let args = Args(args.iter().map(expand).collect::<Result<_, String>>()?);
        let lines = command
            .body
            .iter()
            .map(|line| self.variables.expand(&line.text))
            .collect::<Result<Vec<_>, _>>()?;
        let body = lines.join("\n");
        let or_body = |value: String| if value.is_empty() { body.clone() } else { value };
        match name {
            "set" => self
                .variables
                .0
                .extend(args.0.into_iter().map(|(key, value)| (key, or_body(value)))),
            "set-arg-default" => {
                for (key, value) in args.0 {
                    self.variables.0.entry(format!("arg.{key}")).or_insert(or_body(value));
                }
            }
            "set-from-sql" => {
                let value = self.one_value(&body).await?;
                self.variables.0.insert(args.text("var").into(), value);
            }
            "set-from-file" => {
                for (key, path) in args.0 {
                    let text = std::fs::read_to_string(self.file_to_read(&path))
                        .map_err(|e| format!("{path}: {e}"))?;
                    self.variables.0.insert(key, text.trim_end_matches(['\r', '\n']).into());
                }
            }
            "set-regex" => {
                let regex = regex::Regex::new(args.text("match"))
                    .map_err(|error| format!("bad regex\n{error}"))?;
                self.mask.0 = Some((
                    regex,
                    args.0.get("replacement").cloned().unwrap_or("<regex_match>".into()),
                ));
            }
            "unset-regex" => self.mask.0 = None,
            "set-sql-timeout" if args.text("duration") == "default" => {
                self.timeout = self.options.timeout
            }
            "set-sql-timeout" => {
                let floor = if args.flag("force")? { Duration::ZERO } else { self.options.timeout };
                self.timeout = args.duration("duration")?.max(floor);
            }
            "set-max-tries" if args.text("max-tries") == "default" => self.max_tries = usize::MAX,
            "set-max-tries" => self.max_tries = args.count("max-tries")?,
            "postgres-connect" => drop(
                self.connections.insert(args.text("name").into(), connect(args.text("url")).await?),
            ),
            "postgres-execute" => self.execute(command.at, &args, lines).await?,
            "skip-if" => {
                let answer = self.one_value(&body).await?;
                self.skipping = answer.parse().map_err(|_| {
                    format!("skip-if needs true or false, but its query gave {answer}")
                })?;
            }
            "skip-end" => self.skipping = false,
            SLEEP => tokio::time::sleep(args.duration("duration")?).await,
            "random-sleep" => {
                tokio::time::sleep(args.duration("duration")?.mul_f64(self.random.f64())).await
            }
            "file-append" => {
                let (path, repeat) = (self.own_file(args.text("path"))?, args.count("repeat")?);
                let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
                let append = || {
                    path.parent().map(std::fs::create_dir_all).transpose()?;
                    let mut file = std::io::BufWriter::new(
                        std::fs::File::options().create(true).append(true).open(&path)?,
                    );
                    (0..repeat)
                        .try_for_each(|_| file.write_all(text.as_bytes()))
                        .and_then(|()| file.flush())
                };
                append().map_err(|error| format!("{}: {error}", path.display()))?;
            }
            "file-delete" => {
                let path = self.own_file(args.text("path"))?;
                std::fs::remove_file(&path)
                    .map_err(|error| format!("{}: {error}", path.display()))?;
            }
            "lifecycle-ingest" => self.ingest(args.0.get("path"), &body)?,
            "clock-freeze" => self.own_server(name)?.freeze_clock(),
            "clock-advance" => {
                let by = args.duration("by")?;
                self.own_server(name)?.run_on_thread(move |thread| thread.clock.advance(by));
            }
            "always" if body.is_empty() => return Err("always needs a query as its body".into()),
            "always" => {
                self.invariants.retain(|(known, _)| known != args.text("name"));
                self.invariants.push((args.text("name").into(), body));
            }
            _ => {}
        }
        Ok(())
    }

    fn own_server(&self, action: &str) -> Result<&Hydralog, String> {
        self.hydralog.as_ref().ok_or_else(|| {
            format!("{action} drives the in-process server, so it cannot be used with --url")
        })
    }

    /// Applies the lines of the file at `path`, and then those of `body`; or none of either.
    fn ingest(&self, path: Option<&String>, body: &str) -> Result<(), String> {
        let hydralog = self.own_server("lifecycle-ingest")?;
        let now = hydralog.snapshot().map_err(|error| error.to_string())?.now();
        let mut inputs = Vec::new();
        if let Some(path) = path {
            let bytes =
                std::fs::read(self.file_to_read(path)).map_err(|e| format!("{path}: {e}"))?;
            let read = events::decode(&bytes).and_then(|text| events::parse_inputs(&text, now));
            inputs = read.map_err(|error| format!("unreadable event in {path}, at its {error}"))?;
        }
        let own = events::parse_inputs(body, now);
        inputs.extend(own.map_err(|e| format!("unreadable event in the body, at its {e}"))?);
        hydralog.submit_and_wait(inputs).map(drop).map_err(|error| error.to_string())
    }

    /// The file in the script's temporary folder, or else from the working directory.
    fn file_to_read(&self, path: &str) -> PathBuf {
        Some(self.folder.path().join(path)).filter(|own| own.exists()).unwrap_or(path.into())
    }

    /// A path inside the script's temporary folder.
    fn own_file(&self, path: &str) -> Result<PathBuf, String> {
        let full = self.folder.path().join(path);
        let inside = full.starts_with(self.folder.path())
            && full.components().all(|part| part != Component::ParentDir);
        if inside {
            Ok(full)
        } else {
            Err(format!("the path \"{path}\" is outside the script's temporary folder"))
        }
    }

    async fn execute(&mut self, at: usize, args: &Args, lines: Vec<String>) -> Result<(), String> {
        let (name, background) = (args.text("connection"), args.flag("background")?);
        let client = match self.connections.get(name) {
            Some(client) => client.clone(),
            None if name.contains("://") => connect(name).await?,
            None if ["mz_system", "materialize"].contains(&name) => {
                let client =
                    Arc::new(self.target.connect().await.map_err(|error| error.to_string())?);
                // A background run keeps its connection busy, so the name does not keep that one.
                self.connections.extend((!background).then(|| (name.into(), client.clone())));
                client
            }
            None => {
                return Err(format!(
                    "unknown connection \"{name}\"; open it with postgres-connect"
                ));
            }
        };
        let limit = self.timeout.max(self.options.timeout) * if background { 10 } else { 1 };
        let work = async move {
            for sql in lines {
                let outcome = within(&client, limit, client.execute(&sql)).await;
                let outcome = outcome
                    .ok_or_else(|| format!("the statement timed out, and was cancelled\n{sql}"))?;
                outcome.map_err(|error| format!("{}\nin: {sql}", describe(&error)))?;
            }
            Ok(())
        };
        if background {
            self.background.push((at, tokio::spawn(work)));
            return Ok(());
        }
        work.await
    }
}

async fn connect(url: &str) -> Result<Arc<Client>, String> {
    let target: Target = url.parse().map_err(|error| format!("{error}"))?;
    target.connect().await.map(Arc::new).map_err(|error| error.to_string())
}
