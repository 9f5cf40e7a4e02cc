//! Chooses each operator's implementation by the types of its operands, and names types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};

use super::functions::{Kind, length, opaque};
use super::guards::allowance::checkpoint;
use super::{arrays, time};
use crate::columns::types::DURATION;
use crate::pg::{SqlError, Type};

/// Names the field of a cast that is in the statement, and not DataFusion's own, if it is to
/// `timestamp`, a float, or `numeric` with no precision.
pub(super) const WRITTEN: &str = "written";

/// Gives instants microseconds, not nanoseconds, and adds `jsonb`.
#[derive(Debug)]
pub(crate) struct PgTypes;

impl TypePlanner for PgTypes {
    fn plan_type_field(&self, sql: &ast::DataType) -> Result<Option<FieldRef>> {
        let ty = match sql {
            ast::DataType::JSON | ast::DataType::JSONB => Type::Jsonb,
            ast::DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                Type::TimestampTz
            }
            ast::DataType::Timestamp(..) => Type::Timestamp,
            ast::DataType::Time(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                return Err(SqlError::unsupported("time with time zone").into());
            }
            ast::DataType::Time(..) => Type::Time,
            ast::DataType::Custom(name, _) => match Type::named(&name.to_string()) {
                Some(ty) => ty,
                None => return Ok(None),
            },
            ast::DataType::CharacterVarying(_) | ast::DataType::Varchar(_) => Type::Text,
            ast::DataType::Float(_)
            | ast::DataType::Float8
            | ast::DataType::Double(_)
            | ast::DataType::DoublePrecision => Type::Float8,
            ast::DataType::Real | ast::DataType::Float4 => Type::Float4,
            ast::DataType::Numeric(ExactNumberInfo::None)
            | ast::DataType::Decimal(ExactNumberInfo::None) => Type::Numeric,
            _ => return Ok(None),
        };
        let is_marked = matches!(ty, Type::Timestamp | Type::Float4 | Type::Float8 | Type::Numeric);
        let name = if is_marked { WRITTEN } else { "" };
        Ok(Some(Arc::new(Field::new(name, ty.arrow(), true))))
    }
}

#[derive(Debug)]
pub(super) struct PgOperators;

impl ExprPlanner for PgOperators {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator as B;
        checkpoint()?;
        let op = match raw.op {
            B::Plus => Operator::Plus,
            B::Minus => Operator::Minus,
            B::Multiply => Operator::Multiply,
            B::Divide => Operator::Divide,
            B::Modulo => Operator::Modulo,
            B::Eq => Operator::Eq,
            B::NotEq => Operator::NotEq,
            B::Lt => Operator::Lt,
            B::LtEq => Operator::LtEq,
            B::Gt => Operator::Gt,
            B::GtEq => Operator::GtEq,
            B::StringConcat => Operator::StringConcat,
            B::Arrow => Operator::Arrow,
            B::LongArrow => Operator::LongArrow,
            B::HashArrow => Operator::HashArrow,
            B::HashLongArrow => Operator::HashLongArrow,
            B::Question => Operator::Question,
            B::AtArrow => Operator::AtArrow,
            B::ArrowAt => Operator::ArrowAt,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(match binary(&raw.left, op, &raw.right, schema) {
            Some(planned) => PlannerResult::Planned(planned),
            None => PlannerResult::Original(raw),
        })
    }
}

/// An expression with its type.
pub(super) struct Operand<'a> {
    expr: &'a Expr,
    pub arrow: DataType,
    pub ty: Type,
}

impl<'a> Operand<'a> {
    pub fn new(expr: &'a Expr, schema: &DFSchema) -> Option<Self> {
        let arrow = expr.get_type(schema).ok()?;
        Some(Self { expr, ty: Type::of(&arrow), arrow })
    }

    /// Whether it takes its type from its surroundings: a string literal, NULL or a parameter.
    pub fn is_unknown(&self) -> bool {
        self.arrow.is_null() || (self.ty == Type::Text && matches!(self.expr, Expr::Literal(..)))
    }

    fn fits(&self, ty: &Type) -> bool {
        self.ty == *ty || self.is_unknown()
    }

    /// The operand converted as PostgreSQL would. A parameter with no type takes this one.
    pub fn to(&self, to: &DataType) -> Expr {
        match self.expr.clone() {
            Expr::Placeholder(mut parameter) if self.arrow.is_null() => {
                parameter.field = Some(Arc::new(Field::new("", to.clone(), true)));
                Expr::Placeholder(parameter)
            }
            expr if self.arrow == *to => expr,
            expr if self.ty.is_integer() && to.is_integer()
                || self.ty.is_instant() && Type::of(to).is_instant() =>
            {
                cast(expr, to.clone())
            }
            expr => Kind::Cast(to.clone()).call(vec![expr]),
        }
    }

    /// The operand, if it has a type, or else as `default`.
    fn or(&self, default: &Type) -> Expr {
        if self.is_unknown() { self.to(&default.arrow()) } else { self.expr.clone() }
    }

    /// What it compares by, as a value of `ty`: see [`keyed_type`]. An interval is wrapped even if it
    /// is a `Duration` now, since the aggregate that it may come from can yet change type.
    pub fn key(&self, ty: &Type) -> Expr {
        let value = if self.ty == *ty { self.expr.clone() } else { self.to(&ty.arrow()) };
        if *ty == Type::Jsonb { Kind::JsonOrder.call(vec![value]) } else { length(value) }
    }
}

/// Whether these operands are intervals that cannot be compared as they are.
pub(super) fn need_lengths(operands: &[Operand]) -> bool {
    operands.iter().any(|operand| operand.ty == Type::Interval)
        && operands.iter().all(|operand| operand.fits(&Type::Interval) || operand.ty == Type::Time)
        && operands.iter().any(|operand| operand.arrow != DURATION)
}

/// Their type, if they are such intervals, or `jsonb`, which is held as text.
pub(super) fn keyed_type(operands: &[Operand]) -> Option<Type> {
    let is_jsonb = operands.iter().any(|operand| operand.ty == Type::Jsonb)
        && operands.iter().all(|operand| operand.fits(&Type::Jsonb));
    is_jsonb.then_some(Type::Jsonb).or(need_lengths(operands).then_some(Type::Interval))
}

/// The one type in which dates, instants, times of day or OIDs meet, if they are not all in it.
pub(super) fn meeting_type(operands: &[Operand]) -> Option<Type> {
    let has = |ty: &Type| operands.iter().any(|operand| operand.ty == *ty);
    let ty = [Type::TimestampTz, Type::Timestamp, Type::Date, Type::Time, Type::Oid]
        .into_iter()
        .find(has)?;
    let fits = |operand: &Operand| {
        operand.fits(&ty) || ty.is_instant() && matches!(operand.ty, Type::Timestamp | Type::Date)
    };
    let differ = operands.iter().any(|operand| operand.arrow != ty.arrow());
    (differ && operands.iter().all(fits)).then_some(ty)
}

/// Arithmetic in which a time or a duration takes part.
fn temporal(operands: &[Operand; 2], op: Operator) -> Option<Expr> {
    let ([l, r], name) = (operands, op.to_string());
    let mut given = operands.each_ref().map(|own| (!own.is_unknown()).then(|| own.ty.clone()));
    if l.ty.is_instant() && r.arrow.is_null() && matches!(r.expr, Expr::Placeholder(_)) {
        given[1] = Some(Type::Interval);
    }
    let args = match time::operand_types(&name, &given) {
        // Arrow subtracts these fast. The same unit on both sides makes the difference a `DURATION`.
        Some([a, b]) if a.is_instant() && b.is_instant() => {
            let to = Type::TimestampTz.arrow();
            let [left, right] = [(l, a), (r, b)].map(|(own, ty)| match own.is_unknown() {
                true => cast(own.or(ty), to.clone()),
                false => own.to(&to),
            });
            return (l.arrow != to || r.arrow != to).then(|| left - right);
        }
        Some([a, b]) => vec![l.or(a), r.or(b)],
        _ => vec![l.expr.clone(), r.expr.clone()],
    };
    Some(time::function(&name).call(args))
}

/// PostgreSQL's `left op right`, where DataFusion's would differ.
pub(crate) fn binary(left: &Expr, op: Operator, right: &Expr, schema: &DFSchema) -> Option<Expr> {
    use Operator as O;
    let operands = [Operand::new(left, schema)?, Operand::new(right, schema)?];
    let [l, r] = &operands;
    let either = |ty: &Type| l.ty == *ty || r.ty == *ty;
    let both_fit = |ty: &Type| either(ty) && l.fits(ty) && r.fits(ty);
    let both_as = |to: &DataType| vec![l.to(to), r.to(to)];
    let (jsonb, is_temporal) = (Type::Jsonb.arrow(), l.ty.is_temporal() || r.ty.is_temporal());
    let integer = |operand: &Operand| operand.arrow.is_signed_integer() || operand.arrow.is_null();
    if either(&Type::Float4) && (l.ty.is_integer() || r.ty.is_integer()) && op != O::StringConcat {
        let [left, right] =
            [left, right].map(|side| Kind::Cast(DataType::Float64).call(vec![side.clone()]));
        return Some(binary_expr(left, op, right));
    }
    Some(match op {
        O::Arrow | O::LongArrow if l.fits(&Type::Jsonb) => {
            Kind::JsonGet { as_text: op == O::LongArrow }
                .call(vec![l.to(&jsonb), r.or(&Type::Text)])
        }
        O::HashArrow | O::HashLongArrow if l.fits(&Type::Jsonb) => {
            let path = r.or(&Type::Array(Box::new(Type::Text)));
            Kind::JsonGet { as_text: op == O::HashLongArrow }.call(vec![l.to(&jsonb), path])
        }
        O::Question if l.fits(&Type::Jsonb) => {
            Kind::JsonHas.call(vec![l.to(&jsonb), r.or(&Type::Text)])
        }
        O::AtArrow if both_fit(&Type::Jsonb) => Kind::JsonContains.call(both_as(&jsonb)),
        O::ArrowAt if both_fit(&Type::Jsonb) => {
            Kind::JsonContains.call(vec![r.to(&jsonb), l.to(&jsonb)])
        }
        O::AtArrow | O::ArrowAt if operands.iter().any(|o| matches!(o.ty, Type::Array(_))) => {
            let [outer, inner] = if op == O::AtArrow { [left, right] } else { [right, left] };
            arrays::containing().call(vec![outer.clone(), inner.clone()])
        }
        // It has no form, and says so.
        O::StringConcat if both_fit(&Type::Jsonb) => {
            time::function("||").call(vec![left.clone(), right.clone()])
        }
        O::StringConcat
            if either(&Type::Text) && operands.iter().all(|o| o.ty.scalar() == &o.ty) =>
        {
            Kind::Concatenate.call(both_as(&Type::Text.arrow()))
        }
        O::Eq
        | O::NotEq
        | O::Lt
        | O::LtEq
        | O::Gt
        | O::GtEq
        | O::IsDistinctFrom
        | O::IsNotDistinctFrom => {
            if let Some(ty) = keyed_type(&operands) {
                return Some(binary_expr(l.key(&ty), op, r.key(&ty)));
            }
            if let Some(ty) = meeting_type(&operands) {
                return Some(binary_expr(l.to(&ty.arrow()), op, r.to(&ty.arrow())));
            }
            if is_temporal && l.ty != r.ty && !either(&Type::Text)
                || either(&Type::Array(Box::new(Type::Jsonb)))
            {
                // It has no form, and says so.
                return Some(
                    time::function(&op.to_string()).call(vec![left.clone(), right.clone()]),
                );
            }
            let is_read = |operand: &&Operand| matches!(operand.ty, Type::Array(_));
            let to =
                &operands.iter().find(is_read).filter(|_| l.is_unknown() || r.is_unknown())?.arrow;
            binary_expr(l.to(to), op, r.to(to))
        }
        O::Plus | O::Minus | O::Multiply | O::Divide | O::Modulo if is_temporal => {
            temporal(&operands, op)?
        }
        O::BitwiseShiftLeft | O::BitwiseXor if l.ty.is_integer() && r.ty.is_integer() => {
            // A shift has the width of its left side. The optimizer takes `a # a` for 0, also of NULL.
            let to = if op == O::BitwiseXor { &r.arrow } else { &l.arrow };
            binary_expr(left.clone(), op, opaque(right.clone(), to.clone()))
        }
        O::Plus | O::Minus | O::Multiply if integer(l) && integer(r) => {
            // A literal is `bigint` to DataFusion, but does not widen the other side in PostgreSQL.
            let width = |operand: &Operand| match operand.expr {
                Expr::Literal(value, _) if value.cast_to(&DataType::Int32).is_ok() => 4,
                _ => operand.arrow.primitive_width().unwrap_or(0),
            };
            let constant = operands.iter().all(|operand| operand.expr.column_refs().is_empty());
            let to = match width(l).max(width(r)) {
                0 => return None,
                1..=2 => DataType::Int16,
                4 if !constant || either(&Type::Int4) => DataType::Int32,
                _ => DataType::Int64,
            };
            // It widens them itself, so that they can be had back if one turns out to be a fraction.
            let typed =
                |side: &Operand| side.to(if side.arrow.is_null() { &to } else { &side.arrow });
            Kind::Checked(op, to.clone()).call(vec![typed(l), typed(r)])
        }
        _ => return None,
    })
}
