//! Chooses each operator's implementation by the types of its operands, and names types.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};

use super::functions::{Kind, length};
use crate::sql::types::{DURATION, Type};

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
            ast::DataType::Time(..) => Type::Time,
            ast::DataType::CharacterVarying(_) | ast::DataType::Varchar(_) => Type::Text,
            ast::DataType::Float(_) => Type::Float8,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", ty.arrow(), true))))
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
        let op = match raw.op {
            B::Plus => Operator::Plus,
            B::Minus => Operator::Minus,
            B::Multiply => Operator::Multiply,
            B::Divide => Operator::Divide,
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
                || self.ty.is_instant() && to.is_temporal() =>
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

    /// An interval's length. It is wrapped even if it is a `Duration` now, since the aggregate
    /// that it may come from can yet change type.
    pub fn length(&self) -> Expr {
        length(self.or(&Type::Interval))
    }
}

/// Whether these operands are intervals that cannot be compared as they are.
pub(super) fn need_lengths(operands: &[Operand]) -> bool {
    operands.iter().any(|operand| operand.ty == Type::Interval)
        && operands.iter().all(|operand| operand.fits(&Type::Interval))
        && operands.iter().any(|operand| operand.arrow != DURATION)
}

/// PostgreSQL's `left op right`, where DataFusion's would differ.
pub(super) fn binary(left: &Expr, op: Operator, right: &Expr, schema: &DFSchema) -> Option<Expr> {
    use Operator as O;
    let operands = [Operand::new(left, schema)?, Operand::new(right, schema)?];
    let [l, r] = &operands;
    let either = |ty: &Type| l.ty == *ty || r.ty == *ty;
    let both_fit = |ty: &Type| either(ty) && l.fits(ty) && r.fits(ty);
    let both_as = |to: &DataType| vec![l.to(to), r.to(to)];
    let (jsonb, interval) = (Type::Jsonb.arrow(), Type::Interval);
    let number = |operand: &Operand| operand.ty.is_number() || operand.is_unknown();
    let integer = |operand: &Operand| operand.arrow.is_signed_integer() || operand.arrow.is_null();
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
            if need_lengths(&operands) {
                return Some(binary_expr(l.length(), op, r.length()));
            }
            let typed = operands
                .iter()
                .find(|operand| operand.ty.is_instant() || operand.ty == Type::Jsonb)?;
            operands.iter().find(|operand| operand.is_unknown())?;
            binary_expr(l.or(&typed.ty), op, r.or(&typed.ty))
        }
        O::Plus | O::Minus if both_fit(&interval) => {
            Kind::IntervalArithmetic(op).call(vec![l.or(&interval), r.or(&interval)])
        }
        O::Multiply | O::Divide if l.ty == interval && number(r) => {
            Kind::IntervalArithmetic(op).call(vec![left.clone(), r.or(&Type::Float8)])
        }
        O::Multiply if r.ty == interval && number(l) => {
            Kind::IntervalArithmetic(op).call(vec![right.clone(), l.or(&Type::Float8)])
        }
        O::Minus if l.ty.is_instant() && r.ty.is_instant() => {
            // The same unit on both sides makes the difference a `DURATION`.
            let to = Type::TimestampTz.arrow();
            (l.arrow != to || r.arrow != to).then(|| binary_expr(l.to(&to), op, r.to(&to)))?
        }
        O::Minus if l.ty.is_instant() && r.is_unknown() && !r.arrow.is_null() => {
            binary(left, op, &r.or(&l.ty), schema).unwrap_or_else(|| left.clone() - r.or(&l.ty))
        }
        O::Plus | O::Minus if l.ty.is_instant() && r.is_unknown() => {
            binary_expr(left.clone(), op, r.or(&interval))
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
            Kind::Checked(op, to.clone()).call(both_as(&to))
        }
        _ => return None,
    })
}
