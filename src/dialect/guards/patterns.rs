//! Turns `LIKE` and `~` into guarded calls. They are the operators whose work is not linear.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};

/// Puts a guard around the function that stands for an operator.
type Wrap = fn(ScalarUDF) -> ScalarUDF;

/// A constant pattern of up to these bytes, with no counted repetition, is left to the optimizer.
const PLAIN_BYTES: usize = 64;

/// Guards the matches in a typed plan. The optimizer would work out those between constants.
pub(super) fn guard_plan(plan: LogicalPlan, wrap: Wrap) -> Result<LogicalPlan> {
    let guard_all = |node: LogicalPlan| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            if !expr.exists(|expr| Ok(costly_match(expr).is_some()))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(guard(expr, wrap)?)))
        })
    };
    Ok(plan.transform_up_with_subqueries(guard_all)?.data)
}

/// Guards the matches in a typed expression.
pub(super) fn guard(expr: Expr, wrap: Wrap) -> Result<Expr> {
    let guarded = expr.transform_up(|expr| {
        let Some((op, text, pattern)) = costly_match(&expr) else {
            return Ok(Transformed::no(expr));
        };
        let function = Match { op, signature: Signature::any(2, Volatility::Immutable) };
        let function = wrap(function.into());
        Ok(Transformed::yes(function.call(vec![text.clone(), pattern.clone()])))
    });
    Ok(guarded?.data)
}

/// The operator, the text and the pattern, if `expr` is a match that needs a guard.
fn costly_match(expr: &Expr) -> Option<(Operator, &Expr, &Expr)> {
    use Operator::*;
    const LIKE: [Operator; 4] = [LikeMatch, NotLikeMatch, ILikeMatch, NotILikeMatch];
    const REGEX: [Operator; 4] = [RegexMatch, RegexNotMatch, RegexIMatch, RegexNotIMatch];
    let (op, text, pattern) = match expr {
        Expr::BinaryExpr(own) if LIKE.contains(&own.op) || REGEX.contains(&own.op) => {
            (own.op, &*own.left, &*own.right)
        }
        // DataFusion refuses to run a match with any other escape.
        Expr::Like(own) | Expr::SimilarTo(own) if own.escape_char.unwrap_or('\\') == '\\' => {
            let ops = if matches!(expr, Expr::Like(_)) { LIKE } else { REGEX };
            let at = usize::from(own.negated) + 2 * usize::from(own.case_insensitive);
            (ops[at], &*own.expr, &*own.pattern)
        }
        _ => return None,
    };
    (!is_plain(pattern)).then_some((op, text, pattern))
}

fn is_plain(pattern: &Expr) -> bool {
    match pattern {
        Expr::Cast(cast) => is_plain(&cast.expr),
        Expr::Literal(value, _) => {
            let text = value.try_as_str().flatten();
            text.is_none_or(|text| text.len() <= PLAIN_BYTES && !text.contains('{'))
        }
        _ => false,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Match {
    op: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Match {
    fn name(&self) -> &str {
        "pattern_match"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        let [text, pattern] = [0, 1].map(|at| -> Arc<dyn PhysicalExpr> {
            match &args.args[at] {
                ColumnarValue::Scalar(value) => Arc::new(Literal::new(value.clone())),
                ColumnarValue::Array(array) => {
                    fields.push(Field::new("", array.data_type().clone(), true));
                    columns.push(array.clone());
                    Arc::new(Column::new("", columns.len() - 1))
                }
            }
        });
        let rows = RecordBatchOptions::new().with_row_count(Some(args.number_rows));
        let batch = RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &rows)?;
        BinaryExpr::new(text, self.op, pattern).evaluate(&batch)
    }
}
