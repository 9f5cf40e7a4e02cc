//! Finds the type that a number would have in PostgreSQL, by following it to where it came from.

use std::cell::RefCell;
use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Operator, TableScan};

use super::held::Held;
use crate::dialect::functions::Kind;
use crate::dialect::operators::WRITTEN;
use crate::dialect::series::NARROW_SERIES;
use crate::pg::Type;

/// A kind of number. Where two meet, the result is of the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Integer,
    BigInt,
    Numeric,
    /// A float or a `numeric` from an outer query or a recursion, which is not followed.
    Unknown,
    Float,
}

/// These give one of their arguments, or an array of them, or what is of the same class.
const KEEPING: &str = "+ - * Finite abs array_agg bit_and bit_or bit_xor coalesce first_value gcd \
    generate_series greatest last_value lcm least make_array max min nullif";
/// These pick an item of the array that is their first argument.
const PICKING: &str = "array_element hydralog_mode hydralog_percentile_disc";
/// These give a `bigint` here, and an `integer` in PostgreSQL.
const COUNTING: &str = "cardinality regexp_count regexp_instr";
/// These take a value and a place.
const PLACED: &str = "lag lead nth_value";
/// These give a `numeric` for a `numeric`, and otherwise a float.
const FLOATING: &str = "exp ln log log10 sqrt";
/// These give a `numeric` for an integer too.
const AVERAGING: &str = "avg stddev stddev_pop var var_pop";

/// What the expressions of one node of a plan can name.
pub(in crate::dialect) struct Scope<'a> {
    pub schema: &'a DFSchema,
    inputs: Vec<&'a LogicalPlan>,
    /// By a plan's address and a column's place. A column can be reached along very many paths.
    known: RefCell<HashMap<(*const LogicalPlan, usize), Option<Class>>>,
}

impl<'a> Scope<'a> {
    pub fn new(schema: &'a DFSchema, inputs: Vec<&'a LogicalPlan>) -> Self {
        Self { schema, inputs, known: RefCell::default() }
    }

    /// The class of a number, or of an array's. Anything else has none.
    pub(super) fn class(&self, expr: &Expr) -> Option<Class> {
        self.of_expr(expr, self.schema, &self.inputs)
    }

    fn of_expr(&self, expr: &Expr, schema: &DFSchema, inputs: &[&LogicalPlan]) -> Option<Class> {
        let by_type = || of_type(&expr.get_type(schema).ok()?);
        let greatest = |parts: &mut dyn Iterator<Item = &Expr>| {
            parts.filter_map(|part| self.of_expr(part, schema, inputs)).max()
        };
        let (name, args) = match expr {
            Expr::Alias(alias) => return self.of_expr(&alias.expr, schema, inputs),
            Expr::Column(column) => return self.of_input(column, inputs).or_else(by_type),
            Expr::ScalarSubquery(query) => return self.of_output(&query.subquery, 0),
            Expr::OuterReferenceColumn(..) => return by_type().map(unfollowed),
            Expr::Literal(value, _) => {
                return by_type().map(|class| match class {
                    Class::BigInt if value.cast_to(&DataType::Int32).is_ok() => Class::Integer,
                    other => other.min(Class::Numeric),
                });
            }
            // DataFusion casts the cells of `VALUES` to one type.
            Expr::Cast(cast)
                if cast.field.data_type().is_floating() && cast.field.name() != WRITTEN =>
            {
                return self.of_expr(&cast.expr, schema, inputs).or_else(by_type);
            }
            Expr::BinaryExpr(both) => {
                let sides = match both.op {
                    Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight => 1,
                    Operator::BitwiseAnd | Operator::BitwiseOr | Operator::BitwiseXor => 2,
                    op if op.is_numerical_operators() => 2,
                    _ => return by_type(),
                };
                return greatest(&mut [&*both.left, &*both.right].into_iter().take(sides));
            }
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|arm| &*arm.1);
                return greatest(&mut results.chain(case.else_expr.as_deref()));
            }
            _ if Held::of(expr).is_some() => return Some(Class::Numeric),
            Expr::ScalarFunction(call) => (call.name(), &call.args),
            Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
            Expr::WindowFunction(call) => (call.fun.name(), &call.params.args),
            _ => return by_type(),
        };
        let is_among = |names: &str| names.split(' ').any(|known| known == name);
        let given = || greatest(&mut args.iter());
        let class = match name {
            "sum" => given().map(|class| match class {
                Class::Integer => Class::BigInt,
                other => other.max(Class::Numeric),
            }),
            _ if is_among(KEEPING) => given(),
            _ if is_among(PICKING) => greatest(&mut args.iter().take(1)),
            // A cast to its own type only hides a value from the optimizer.
            _ if name == Kind::cast_name(&DataType::Int64)
                && args
                    .iter()
                    .all(|arg| arg.get_type(schema).is_ok_and(|ty| ty == DataType::Int64)) =>
            {
                given()
            }
            _ if is_among(COUNTING) => Some(Class::Integer),
            _ if is_among(PLACED) => greatest(&mut args.iter().step_by(2)),
            _ if is_among(FLOATING) => given().filter(|class| *class >= Class::Numeric),
            _ if is_among(AVERAGING) => given().map(|class| class.max(Class::Numeric)),
            _ => None,
        };
        // An interval that is multiplied by a number is not one.
        by_type().map(|typed| class.unwrap_or(typed))
    }

    fn of_input(&self, column: &Column, inputs: &[&LogicalPlan]) -> Option<Class> {
        let mut places =
            inputs.iter().map(|input| (input, input.schema().maybe_index_of_column(column)));
        places.find_map(|(input, at)| self.of_output(input, at?))
    }

    fn of_output(&self, plan: &LogicalPlan, at: usize) -> Option<Class> {
        if let Some(known) = self.known.borrow().get(&(std::ptr::from_ref(plan), at)) {
            return *known;
        }
        let (inputs, by_type) =
            (plan.inputs(), of_type(plan.schema().fields().get(at)?.data_type())?);
        let column = Column::from(plan.schema().qualified_field(at));
        let of = |expr| {
            let schema = inputs.first().map_or(DFSchema::empty_ref(), |input| input.schema());
            self.of_expr(expr, schema, &inputs)
        };
        let class = match plan {
            LogicalPlan::Projection(projection) => of(&projection.expr[at]),
            LogicalPlan::Values(values) => {
                values.values.iter().filter_map(|row| of(&row[at])).max()
            }
            LogicalPlan::Distinct(Distinct::On(on)) => of(&on.select_expr[at]),
            LogicalPlan::Window(window) => {
                match at.checked_sub(window.input.schema().fields().len()) {
                    Some(call) => of(&window.window_expr[call]),
                    None => self.of_output(&window.input, at),
                }
            }
            LogicalPlan::Aggregate(_) => {
                let outputs = plan.columnized_output_exprs().ok()?;
                outputs.iter().find(|(_, named)| *named == column).and_then(|(expr, _)| of(expr))
            }
            LogicalPlan::Union(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::RecursiveQuery(_)
            | LogicalPlan::Unnest(_) => {
                inputs.iter().filter_map(|input| self.of_output(input, at)).max()
            }
            LogicalPlan::TableScan(scan) if scan.table_name.table().starts_with(NARROW_SERIES) => {
                Some(Class::Integer)
            }
            LogicalPlan::TableScan(scan) if is_recursion(scan) => Some(unfollowed(by_type)),
            _ => self.of_input(&column, &inputs),
        };
        let class = class.or(Some(by_type));
        self.known.borrow_mut().insert((std::ptr::from_ref(plan), at), class);
        class
    }
}

fn is_recursion(scan: &TableScan) -> bool {
    let provider = source_as_provider(&scan.source);
    provider.is_ok_and(|it| it.is::<CteWorkTable>())
}

fn unfollowed(class: Class) -> Class {
    class.min(Class::Unknown)
}

fn of_type(ty: &DataType) -> Option<Class> {
    match Type::of(ty).scalar() {
        Type::Int2 | Type::Int4 => Some(Class::Integer),
        Type::Int8 => Some(Class::BigInt),
        Type::Numeric => Some(Class::Numeric),
        Type::Float4 | Type::Float8 => Some(Class::Float),
        _ => None,
    }
}
