//! `ALTER SYSTEM RETIRE REPLICA`: ends a run whose sender has gone without a word.

use crate::Hydralog;
use crate::catalog::snapshot::StatementSnapshot;
use crate::ledger::Input;
use crate::pg::{SqlError, SqlResult, code};

/// A replica that has no live run leaves by itself, and only stops counting as dead.
pub(super) async fn retire(hydralog: &Hydralog, replica: &str) -> SqlResult<()> {
    let ledger = StatementSnapshot::take(hydralog, || None, Default::default()).await?.ledger;
    let Some(run) = ledger.newest_run(replica) else {
        let error = SqlError::new(code::UNDEFINED_OBJECT, format!("unknown replica \"{replica}\""));
        return Err(error.suggest(replica, ledger.runs().map(|run| &*run.id().replica)));
    };
    if run.is_live() && run.in_process {
        let message = format!("replica \"{replica}\" runs in the server's own process");
        return Err(SqlError::new(code::OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(
            "The built-in engine's replicas end with DROP CLUSTER or DROP CLUSTER REPLICA.",
        ));
    }
    hydralog.submit_async(vec![Input::Dismiss(run.id.clone())]).await?;
    Ok(())
}
