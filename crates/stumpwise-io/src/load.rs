//! The ways in: a file as training data, as labelled data for a model, or as rows to predict.

use stumpwise::{
    CategoricalFeatures, Column, ColumnRef, Dataset, Kind, Reading, Schema, Table, Target, Task,
    Threads,
};

use crate::blocks::Blocks;
use crate::categories::Categories;
use crate::csv::Csv;
use crate::error::{Places, quoted};
use crate::libsvm::{self, Libsvm};
use crate::parquet::Parquet;
use crate::select::Selection;
use crate::source::{Amount, Purpose, Rows, Source, Want};
use crate::spelling::{Known, in_plain_spelling};
use crate::{Error, Format, Input, ReadOptions, Result, Roles, target};

/// What the parameters of a fit say about how its file is read.
#[derive(Clone, Debug, Default)]
pub struct Training {
    /// The task, or `None` to go by the target's values.
    pub task: Option<Task>,
    /// The columns that are categories whatever they hold.
    pub categorical: CategoricalFeatures,
}

/// A file with a target, read whole.
#[derive(Debug)]
pub struct Loaded {
    /// The rows.
    pub data: Dataset<'static>,
    /// The name of the target's column, if it has one.
    pub target: Option<String>,
    /// The format and whatever was guessed about it, in a few words.
    pub description: String,
    /// The columns that are neither features, target nor weights.
    pub left_out: Vec<String>,
    /// [`Training::categorical`] as the table in `data` has them, for the fit's parameters.
    pub categorical: CategoricalFeatures,
    /// What a model that is trained on the file should remember of it.
    pub reading: Reading,
    /// What the user should hear about the file.
    pub warnings: Vec<String>,
    file: String,
    places: Places,
}

impl Loaded {
    /// An error about these rows, with the file and the line in place of the row's number.
    pub fn locate(&self, error: stumpwise::Error) -> Error {
        locate(error, &self.places).in_file(&self.file)
    }

    /// A row's position among the file's rows, which differs if unlabelled ones were left out.
    pub fn position_in_file(&self, row: usize) -> usize {
        if let Places::Kept(_, kept) = &self.places { kept[row] as usize } else { row }
    }
}

fn locate(error: stumpwise::Error, places: &Places) -> Error {
    match error {
        stumpwise::Error::Row { row, problem } => {
            Error::new(format!("this row {problem}")).at(places.of(row))
        }
        other => other.into(),
    }
}

/// Reads a file to train on, and works out what each column holds.
pub fn read_training(
    input: Input,
    options: &ReadOptions,
    roles: &Roles,
    training: &Training,
    threads: Threads,
) -> Result<Loaded> {
    let columns = match &training.categorical {
        CategoricalFeatures::Auto => &[][..],
        CategoricalFeatures::Also(columns) => columns,
    };
    let spelled = |column: &ColumnRef| match column {
        ColumnRef::Name(name) => name.clone(),
        ColumnRef::Position(position) => position.to_string(),
    };
    let categorical: Vec<String> = columns.iter().map(spelled).collect();
    let purpose = Purpose::Training { task: training.task, categorical: &categorical };
    let file = input.name().to_owned();
    let read = || Reader::open(input, options, roles, purpose, threads)?.read_all(purpose, roles);
    Ok(Loaded { file: file.clone(), ..read().map_err(|error| error.in_file(&file))? })
}

/// Reads a file with a model's features and its target.
pub fn read_labelled(
    input: Input,
    options: &ReadOptions,
    roles: &Roles,
    schema: &Schema,
    threads: Threads,
) -> Result<Loaded> {
    let (file, purpose) = (input.name().to_owned(), Purpose::Labelled(schema));
    let read = || Reader::open(input, options, roles, purpose, threads)?.read_all(purpose, roles);
    Ok(Loaded { file: file.clone(), ..read().map_err(|error| error.in_file(&file))? })
}

/// Some rows to predict.
#[derive(Debug)]
pub struct Batch {
    /// The model's features, in its order.
    pub table: Table<'static>,
    /// The id columns, as categories.
    pub ids: Vec<Column<'static>>,
    /// What the user should hear about these rows.
    pub warnings: Vec<String>,
}

/// A file with a model's features, read in pieces whose size does not depend on the file's.
pub struct Batches<'a> {
    reader: Reader,
    schema: &'a Schema,
    file: String,
}

impl<'a> Batches<'a> {
    /// Reads the header, and finds the model's features in it.
    pub fn open(
        input: Input,
        options: &ReadOptions,
        roles: &Roles,
        schema: &'a Schema,
        threads: Threads,
    ) -> Result<Self> {
        let file = input.name().to_owned();
        let reader = Reader::open(input, options, roles, Purpose::Prediction(schema), threads);
        Ok(Self { reader: reader.map_err(|error| error.in_file(&file))?, schema, file })
    }

    /// The names of the id columns.
    pub fn id_names(&self) -> Vec<&str> {
        let Body::Columns(source, chosen) = &self.reader.body else { return Vec::new() };
        chosen.ids.iter().map(|id| source.header().names[id.position].as_str()).collect()
    }

    fn read(&mut self) -> Result<Option<Batch>> {
        let mut rows = self.reader.read()?;
        let ids = rows.columns.split_off(self.schema.kinds.len());
        let table = self.reader.table_for(self.schema, &mut rows)?;
        Ok((rows.count > 0).then_some(Batch { table, ids, warnings: rows.warnings }))
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.read().map_err(|error| error.in_file(&self.file)).transpose()
    }
}

enum Body {
    Columns(Box<dyn Source>, Selection),
    Libsvm(Box<Libsvm>),
}

/// A file of any format, opened for a purpose.
struct Reader {
    body: Body,
    /// The model's categories, by feature.
    known: Vec<(usize, Known)>,
    missing: Vec<String>,
}

impl Reader {
    fn open(
        input: Input,
        options: &ReadOptions,
        roles: &Roles,
        purpose: Purpose,
        threads: Threads,
    ) -> Result<Self> {
        let kinds = purpose.schema().map_or(&[][..], |schema| &schema.kinds).iter().enumerate();
        let known = kinds.filter_map(|(feature, kind)| match kind {
            Kind::Categories(names) => Some((feature, Known::new(names))),
            _ => None,
        });
        let known = known.collect();
        let remembered = purpose.schema().map(|schema| schema.reading.clone());
        let options = &options.with(&remembered.unwrap_or_default());
        let missing = options.missing.clone();
        let (mut input, amount) = (input.decompressed()?, purpose.amount());
        let is_parquet = input.peek(5)?.starts_with(b"PAR1\x15");
        let mut source: Box<dyn Source> = match options.input_format {
            Some(Format::Parquet) => Box::new(Parquet::open(input, options, amount, threads)?),
            None if is_parquet => Box::new(Parquet::open(input, options, amount, threads)?),
            format => {
                let lookahead = if amount == Amount::All { 16 << 20 } else { 1 << 20 };
                let (text, encoding) = input.into_text(options.encoding, lookahead)?;
                let mut blocks = Blocks::new(text);
                let looks_sparse = libsvm::looks_like(blocks.sample()?);
                if format.map_or(looks_sparse, |format| format == Format::Libsvm) {
                    let file = Libsvm::open(blocks, options, roles, purpose, threads)?;
                    return Ok(Self { body: Body::Libsvm(Box::new(file)), known, missing });
                }
                let expected = expected_names(roles, purpose);
                Box::new(Csv::open(blocks, encoding, options, &expected, amount, threads)?)
            }
        };
        let chosen = Selection::new(source.header(), options, roles, purpose)?;
        source.select(&chosen.requests())?;
        Ok(Self { body: Body::Columns(source, chosen), known, missing })
    }

    fn read(&mut self) -> Result<Rows> {
        match &mut self.body {
            Body::Columns(source, _) => source.read(),
            Body::Libsvm(file) => file.read(),
        }
    }

    fn read_all(mut self, purpose: Purpose, roles: &Roles) -> Result<Loaded> {
        let mut rows = self.read()?;
        if rows.count == 0 {
            return Err(Error::new("the file has no rows of data"));
        }
        let (target_name, weight_name, description, first_index) = match &self.body {
            Body::Columns(source, chosen) => {
                let name = |at: usize| source.header().names[at].clone();
                let [target, weight] =
                    [chosen.target, chosen.weight].map(|request| Some(name(request?.position)));
                (target, weight, source.description(), None)
            }
            Body::Libsvm(file) => (None, None, file.description(), file.first_index()),
        };
        if roles.drop_unlabelled {
            rows.drop_unlabelled(rows.columns.len() - 1 - usize::from(weight_name.is_some()))?;
        }
        let weights = weight_name.as_ref().and_then(|_| rows.columns.pop());
        let labels = rows.columns.pop().ok_or_else(|| Error::new("the file has no target"))?;
        let (table, left_out, categorical) = match purpose {
            Purpose::Training { categorical, .. } => self.training_table(&mut rows, categorical)?,
            Purpose::Labelled(schema) | Purpose::Prediction(schema) => {
                (self.table_for(schema, &mut rows)?, Vec::new(), CategoricalFeatures::Auto)
            }
        };
        let Rows { count, places, warnings, .. } = rows;
        let place = |error, column: &Option<String>| Error {
            column: column.clone(),
            ..locate(error, &places)
        };
        let mut data = require_labels(&labels, count)
            .and_then(|()| target_for(purpose, &labels, count))
            .and_then(|target| Dataset::new(table, target))
            .map_err(|error| place(error, &target_name))?;
        if let Some(weights) = weights {
            data = target::values(&weights, count)
                .and_then(|weights| data.with_weights(weights))
                .map_err(|error| place(error, &weight_name))?;
        }
        let (target, file) = (target_name, String::new());
        Ok(Loaded {
            data,
            target,
            description,
            left_out,
            categorical,
            reading: Reading { first_index, missing: self.missing },
            warnings,
            file,
            places,
        })
    }

    /// The features of a new model, the columns that were left out, and the categorical ones.
    fn training_table(
        &self,
        rows: &mut Rows,
        categorical: &[String],
    ) -> Result<(Table<'static>, Vec<String>, CategoricalFeatures)> {
        let columns = std::mem::take(&mut rows.columns);
        let also = |columns: Vec<ColumnRef>| match columns.is_empty() {
            true => CategoricalFeatures::Auto,
            false => CategoricalFeatures::Also(columns),
        };
        let Body::Columns(source, chosen) = &self.body else {
            let position = |text: &String| {
                text.parse().map_or_else(|_| ColumnRef::Name(text.clone()), ColumnRef::Position)
            };
            let categorical = also(categorical.iter().map(position).collect());
            return Ok((Table::new(rows.count, columns)?, Vec::new(), categorical));
        };
        let all_names = &source.header().names;
        let mut is_used = vec![false; all_names.len()];
        chosen.target.iter().chain(&chosen.weight).for_each(|used| is_used[used.position] = true);
        let (mut features, mut names, mut forced) = (Vec::new(), Vec::new(), Vec::new());
        for (request, column) in chosen.features.iter().zip(columns) {
            if (0..rows.count).any(|row| !column.get(row).is_nan()) {
                let name = &all_names[request.position];
                is_used[request.position] = true;
                if request.want == Want::Categories {
                    forced.push(ColumnRef::Name(name.clone()));
                }
                features.push(in_plain_spelling(column));
                names.push(name.clone());
            }
        }
        if features.is_empty() {
            let listing = source.header().listing();
            return Err(Error::new(format!(
                "no column with values is left as a feature; {listing}"
            )));
        }
        let unused = all_names.iter().zip(is_used).filter(|(_, is_used)| !is_used);
        let left_out = unused.map(|(name, _)| name.clone()).collect();
        Ok((Table::new(rows.count, features)?.with_names(names)?, left_out, also(forced)))
    }

    /// Takes a model's features from `rows`, with the categories spelled as the model has them.
    /// Those that it lacks become missing values.
    fn table_for(&self, schema: &Schema, rows: &mut Rows) -> Result<Table<'static>> {
        let mut columns = std::mem::take(&mut rows.columns);
        for (feature, known) in &self.known {
            let (Column::Categories { codes, names }, Kind::Categories(spellings)) =
                (&columns[*feature], &schema.kinds[*feature])
            else {
                continue;
            };
            let spelled = names.iter().map(|name| Some(spellings[known.position(name)?].as_str()));
            let found = Categories::from_coded(codes, spelled);
            let has_several = names.iter().filter(|name| !name.is_empty()).count() > 1;
            if found.names().is_empty() && has_several && !spellings.is_empty() {
                let column = quoted(&schema.feature_name(*feature));
                rows.warnings.push(format!(
                    "column {column} has none of the model's categories, so it counts as missing"
                ));
            }
            columns[*feature] = found.into_column();
        }
        let table = Table::new(rows.count, columns)?;
        Ok(match &schema.names {
            Some(names) => table.with_names(names.clone())?,
            None => table,
        })
    }
}

fn require_labels(labels: &Column, rows: usize) -> stumpwise::Result<()> {
    let problem = "has a target that is missing; --drop-unlabelled leaves out such rows";
    let unlabelled = (0..rows).find(|&row| labels.get(row).is_nan());
    unlabelled.map_or(Ok(()), |row| Err(stumpwise::Error::Row { row, problem: problem.into() }))
}

fn target_for(purpose: Purpose, labels: &Column, rows: usize) -> stumpwise::Result<Target> {
    match purpose {
        Purpose::Training { task, .. } => target::for_training(labels, rows, task),
        Purpose::Labelled(schema) | Purpose::Prediction(schema) => {
            target::for_model(labels, rows, schema)
        }
    }
}

/// Names that the header should hold, by which it can be told from titles and from data.
fn expected_names<'a>(roles: &'a Roles, purpose: Purpose<'a>) -> Vec<&'a str> {
    let features = purpose.schema().and_then(|schema| schema.names.as_deref());
    features.unwrap_or(roles.target.as_slice()).iter().map(String::as_str).collect()
}
