//! The crate's entry points: a file as training data, as labelled data for a model, or as rows
//! to predict.
//!
//! All three open the file in the same way, and differ in their [`Purpose`]. Every error that
//! leaves this module has the file's name.

use stumpwise::{
    CategoricalFeatures, Column, ColumnRef, Dataset, Reading, Schema, Table, Target, Task, Threads,
};

use crate::detect::{self, DetectedFile, FormatReader, ReadContext};
use crate::encoding::{EncodingCheck, TextEncoding};
use crate::error::RowPlaces;
use crate::features::{Features, ModelFeatures};
use crate::groups::group_numbers;
use crate::reader::{Chunk, ColumnRequest, Purpose};
use crate::select::Selection;
use crate::{Error, Input, ReadOptions, Result, Roles, target};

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
    /// For each row, a number that is the same for the same value of [`Roles::group`].
    pub groups: Option<Vec<u64>>,
    /// The name of the target's column, if it has one.
    pub target: Option<String>,
    /// The format and what was detected about it, in a few words.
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
    places: RowPlaces,
}

impl Loaded {
    /// An error about these rows, with the file and the line in place of the row's number.
    pub fn locate(&self, error: stumpwise::Error) -> Error {
        locate(error, &self.places).in_file(&self.file)
    }

    /// A row's position among the file's rows, which differs if unlabelled ones were left out.
    pub fn position_in_file(&self, row: usize) -> usize {
        if let RowPlaces::Filtered { kept, .. } = &self.places { kept[row] as usize } else { row }
    }
}

fn locate(error: stumpwise::Error, places: &RowPlaces) -> Error {
    match error {
        stumpwise::Error::Row { row, problem } => {
            Error::new(format!("this row {problem}")).at(places.of(row))
        }
        other => other.into(),
    }
}

/// Reads a file to train on, and infers the type of each column.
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
    let as_flag_value = |column: &ColumnRef| match column {
        ColumnRef::Name(name) => name.clone(),
        ColumnRef::Position(position) => position.to_string(),
    };
    let categorical: Vec<String> = columns.iter().map(as_flag_value).collect();
    let purpose = Purpose::Training { task: training.task, categorical: &categorical };
    read_whole(input, ReadContext { options, roles, purpose, threads })
}

/// Reads a file with a model's features and its target.
pub fn read_labelled(
    input: Input,
    options: &ReadOptions,
    roles: &Roles,
    schema: &Schema,
    threads: Threads,
) -> Result<Loaded> {
    read_whole(input, ReadContext { options, roles, purpose: Purpose::Labelled(schema), threads })
}

fn read_whole(input: Input, context: ReadContext) -> Result<Loaded> {
    let mut file = OpenFile::new(input, context)?;
    file.read_dataset(context).map_err(|error| error.in_file(&file.name))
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

/// A file with a model's features, read in batches whose size does not depend on the file's.
pub struct Batches<'a> {
    file: OpenFile,
    features: ModelFeatures<'a>,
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
        let context = ReadContext { options, roles, purpose: Purpose::Prediction(schema), threads };
        Ok(Self { file: OpenFile::new(input, context)?, features: ModelFeatures::new(schema) })
    }

    /// The names of the id columns.
    pub fn id_names(&self) -> Vec<&str> {
        self.file.selection.ids.iter().filter_map(|&id| self.file.column_name(id)).collect()
    }

    fn read(&mut self) -> Result<Option<Batch>> {
        let mut chunk = self.file.read()?;
        let ids = chunk.columns.split_off(self.features.count());
        let table = self.features.table(&mut chunk)?;
        Ok((chunk.rows > 0).then_some(Batch { table, ids, warnings: chunk.warnings }))
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.read().map_err(|error| error.in_file(&self.file.name)).transpose()
    }
}

/// A file of any format, whose columns have been selected.
struct OpenFile {
    name: String,
    reader: FormatReader,
    /// Empty for LibSVM, which has no columns to choose from.
    selection: Selection,
    /// What a model that is trained on the file should remember of it.
    reading: Reading,
    encoding: TextEncoding,
    encoding_check: Option<EncodingCheck>,
}

impl OpenFile {
    fn new(input: Input, context: ReadContext) -> Result<Self> {
        let remembered = context.purpose.schema().map(|schema| schema.reading.clone());
        let remembered = remembered.unwrap_or_default();
        let options = context.options.with_remembered(&remembered);
        let context = ReadContext { options: &options, ..context };
        let DetectedFile { name, mut reader, encoding } = detect::open(input, context)?;
        let mut selection = Selection::default();
        if let FormatReader::Columns(reader) = &mut reader {
            selection = Selection::new(reader.header(), context).map_err(|mut error| {
                if encoding.is_doubtful && !reader.header().names.iter().all(|name| name.is_ascii())
                {
                    error.problem = format!("{}; {}", error.problem, encoding.advice());
                }
                error.in_file(&name)
            })?;
            reader.select(&selection.requests()).map_err(|error| error.in_file(&name))?;
        }
        let reading = Reading {
            first_index: None,
            missing: options.missing.clone(),
            encoding: encoding.legacy_name().map(String::from).or(remembered.encoding),
            earliest_year: options.earliest_year,
        };
        let encoding_check = EncodingCheck::new(encoding, context);
        Ok(Self { name, reader, selection, reading, encoding, encoding_check })
    }

    fn column_name(&self, request: ColumnRequest) -> Option<&str> {
        let FormatReader::Columns(reader) = &self.reader else { return None };
        Some(&reader.header().names[request.position])
    }

    fn read(&mut self) -> Result<Chunk> {
        let chunk = match &mut self.reader {
            FormatReader::Columns(reader) => reader.read(),
            FormatReader::Libsvm(reader) => reader.read(),
        }?;
        if let Some(check) = &self.encoding_check {
            let requests = self.selection.features.iter().chain(&self.selection.target);
            for (&request, column) in requests.zip(&chunk.columns) {
                let in_column =
                    |error: Error| error.in_column(self.column_name(request).unwrap_or_default());
                check.check(column, &chunk.places).map_err(in_column)?;
            }
        }
        Ok(chunk)
    }

    fn read_dataset(&mut self, context: ReadContext) -> Result<Loaded> {
        let mut chunk = self.read()?;
        if chunk.rows == 0 {
            return Err(Error::new("the file has no rows of data"));
        }
        // The chunk holds the features, then the target, and then any weights and groups.
        let has_weights = match &self.reader {
            FormatReader::Columns(_) => self.selection.weight.is_some(),
            FormatReader::Libsvm(reader) => reader.has_weights(),
        };
        let has_groups = self.selection.group.is_some();
        if context.roles.drop_unlabelled {
            let after_target = usize::from(has_weights) + usize::from(has_groups);
            chunk.drop_unlabelled(chunk.columns.len() - 1 - after_target)?;
        }
        let groups = if has_groups { chunk.columns.pop() } else { None };
        let weights = if has_weights { chunk.columns.pop() } else { None };
        let labels = chunk.columns.pop().ok_or_else(|| Error::new("the file has no target"))?;
        let Features { table, left_out, categorical } =
            self.features(&mut chunk, context.purpose)?;
        let name_of = |request: Option<ColumnRequest>| Some(self.column_name(request?)?.to_owned());
        let in_column =
            |error, request| Error { column: name_of(request), ..locate(error, &chunk.places) };
        let mut data = target_for(self.with_declared_task(context.purpose), &labels, chunk.rows)
            .and_then(|target| Dataset::new(table, target))
            .map_err(|error| in_column(error, self.selection.target))?;
        if let Some(weights) = weights {
            data = target::values(&weights, chunk.rows)
                .and_then(|weights| data.with_weights(weights))
                .map_err(|error| in_column(error, self.selection.weight))?;
        }
        let groups = groups.map(|groups| group_numbers(&groups, chunk.rows)).transpose();
        Ok(Loaded {
            data,
            groups: groups.map_err(|error| in_column(error, self.selection.group))?,
            target: name_of(self.selection.target),
            description: self.description(),
            left_out,
            categorical,
            reading: self.reading(),
            warnings: chunk.warnings,
            file: self.name.clone(),
            places: chunk.places,
        })
    }

    /// A target that the file declares to be categories is for classification.
    fn with_declared_task<'a>(&self, purpose: Purpose<'a>) -> Purpose<'a> {
        match (purpose, &self.reader, self.selection.target) {
            (
                Purpose::Training { task: None, categorical },
                FormatReader::Columns(reader),
                Some(target),
            ) if reader.is_nominal(target.position) => {
                Purpose::Training { task: Some(Task::Classification), categorical }
            }
            _ => purpose,
        }
    }

    fn description(&self) -> String {
        let format = match &self.reader {
            FormatReader::Columns(reader) => reader.description(),
            FormatReader::Libsvm(reader) => reader.description(),
        };
        match self.encoding.encoding {
            encoding if encoding == encoding_rs::UTF_8 => format,
            encoding => format!("{format}, {}", encoding.name()),
        }
    }

    /// What a model should remember, once the whole file has been read.
    fn reading(&self) -> Reading {
        let first_index = match &self.reader {
            FormatReader::Columns(_) => None,
            FormatReader::Libsvm(reader) => reader.first_index(),
        };
        Reading { first_index, ..self.reading.clone() }
    }

    /// Takes the features from a chunk that holds nothing else.
    fn features(&self, chunk: &mut Chunk, purpose: Purpose) -> Result<Features> {
        match (purpose, &self.reader) {
            (Purpose::Training { .. }, FormatReader::Columns(reader)) => {
                Features::for_training(chunk, reader.header(), &self.selection)
            }
            (Purpose::Training { categorical, .. }, FormatReader::Libsvm(_)) => {
                Features::for_training_unnamed(chunk, categorical)
            }
            (Purpose::Labelled(schema) | Purpose::Prediction(schema), _) => Ok(Features {
                table: ModelFeatures::new(schema).table(chunk)?,
                left_out: Vec::new(),
                categorical: CategoricalFeatures::Auto,
            }),
        }
    }
}

/// The target of a new or a trained model. Every row must have one.
fn target_for(purpose: Purpose, labels: &Column, rows: usize) -> stumpwise::Result<Target> {
    if let Some(row) = (0..rows).find(|&row| labels.get(row).is_nan()) {
        let problem = "has a target that is missing; --drop-unlabelled leaves out such rows";
        return Err(stumpwise::Error::Row { row, problem: problem.into() });
    }
    match purpose {
        Purpose::Training { task, .. } => target::for_training(labels, rows, task),
        Purpose::Labelled(schema) | Purpose::Prediction(schema) => {
            target::for_model(labels, rows, schema)
        }
    }
}
