//! What SQL can name: tables, functions and types. Far cheaper to set up than a DataFusion session.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use chrono::{DateTime, SubsecRound, Utc};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionStateDefaults as Defaults;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast;
use graphferry_model::{Column, Type};

use crate::{datax, dates, hive, java, nebula, spark};

static SCALARS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let ours = dates::functions().chain(java::functions()).chain(nebula::functions()).chain(datax::functions());
    Defaults::default_scalar_functions().into_iter().chain(ours).chain(spark::functions()).collect()
});
static AGGREGATES: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(Defaults::default_aggregate_functions);
static WINDOWS: LazyLock<Vec<Arc<WindowUDF>>> = LazyLock::new(Defaults::default_window_functions);
static PLANNERS: LazyLock<Vec<Arc<dyn ExprPlanner>>> = LazyLock::new(Defaults::default_expr_planners);
static HIVE_PLANNERS: LazyLock<Vec<Arc<dyn ExprPlanner>>> =
    LazyLock::new(|| [&[Arc::new(hive::Operators) as _], &PLANNERS[..]].concat());

pub static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::new();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.collect_spans = true;
    options.execution.time_zone = Some("UTC".to_owned());
    // One partition gives the same rows in the same order each time, which a resume relies on.
    // Reading, which is most of the work, has threads of its own.
    options.execution.target_partitions = 1;
    Arc::new(options)
});

/// The value of `now()`, in the precision of our timestamps. It is the same when partitions are pruned and
/// when their rows are filtered.
pub fn now() -> DateTime<Utc> {
    NOW.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(Utc::now).trunc_subsecs(6)
}

static NOW: Mutex<Option<DateTime<Utc>>> = Mutex::new(None);

/// Sets the value of `now()` for all SQL that is planned from here on, in seconds since 1970; or else to the clock's time.
pub fn set_now(seconds: Option<i64>) {
    *NOW.lock().unwrap_or_else(PoisonError::into_inner) = seconds.and_then(DateTime::from_timestamp_secs);
}

/// Our type for a result. SQL functions give nanoseconds and unsigned counts, which stay as they
/// are only if one of the `inputs` has that type.
pub fn result_type<'a>(field: &Field, inputs: impl IntoIterator<Item = &'a Column>) -> Type {
    let ty = Type::of_field(field);
    match &ty {
        _ if inputs.into_iter().any(|input| input.ty == ty) => ty,
        Type::Arrow(DataType::Timestamp(_, None)) => Type::DateTime,
        Type::Arrow(DataType::Timestamp(_, Some(_))) => Type::Timestamp,
        Type::Arrow(DataType::Time64(TimeUnit::Nanosecond)) => Type::Time,
        Type::Arrow(DataType::UInt64) => Type::Int64,
        _ => ty,
    }
}

#[derive(Default)]
pub struct Planner {
    /// By name, as the SQL writes it.
    pub tables: HashMap<String, Arc<dyn TableSource>>,
    pub is_hive: bool,
}

impl Planner {
    pub fn sql(&self) -> SqlToRel<'_, Self> {
        let nulls = if self.is_hive { NullOrdering::NullsMin } else { NullOrdering::NullsMax };
        SqlToRel::new_with_options(self, ParserOptions::from(&OPTIONS.sql_parser).with_default_null_ordering(nulls))
    }
}

macro_rules! find_function {
    ($functions:ident, $name:ident) => {
        $functions
            .iter()
            .find(|function| function.name() == $name || function.aliases().iter().any(|alias| alias == $name))
    };
}

impl ContextProvider for Planner {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        self.tables.get(&name.to_string()).cloned().ok_or_else(|| plan_datafusion_err!("unknown table `{name}`"))
    }

    fn get_table_function_source(&self, name: &str, _: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        plan_err!("`{name}(…)` is not a table of the source")
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        if self.is_hive { &HIVE_PLANNERS } else { &PLANNERS }
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(OurTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let function = find_function!(SCALARS, name)?;
        Some(function.inner().with_updated_config(&OPTIONS).map_or_else(|| Arc::clone(function), Arc::new))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        find_function!(AGGREGATES, name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        find_function!(WINDOWS, name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &OPTIONS
    }

    fn udf_names(&self) -> Vec<String> {
        SCALARS.iter().map(|function| function.name().to_owned()).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        AGGREGATES.iter().map(|function| function.name().to_owned()).collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        WINDOWS.iter().map(|function| function.name().to_owned()).collect()
    }
}

/// Gives the type names of job files the same meaning in `CAST`.
#[derive(Debug)]
struct OurTypes;

impl TypePlanner for OurTypes {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        match name.to_string().parse() {
            // To Arrow these are plain text, so a cast would check nothing.
            Ok(ty @ (Type::Uuid | Type::Json)) => {
                plan_err!("SQL cannot cast to {ty}: give the property that type instead")
            }
            Ok(ty) => Ok(Some(Arc::new(Field::new("", ty.arrow(), true)))),
            Err(_) => Ok(None),
        }
    }
}
