//! The messages of `onnx.proto` that we write, with only the fields that we set.

use std::collections::{HashMap, HashSet};

use prost::Message;

/// The operator set for classical machine learning.
pub const ML_DOMAIN: &str = "ai.onnx.ml";

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
}

#[derive(Message)]
pub struct OperatorSet {
    #[prost(string, required, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
    #[prost(message, optional, tag = "5")]
    pub t: Option<Tensor>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    pub strings: Vec<String>,
    #[prost(int32, tag = "20")]
    pub r#type: i32,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(string, repeated, tag = "6")]
    pub string_data: Vec<String>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", tag = "9")]
    pub raw_data: Vec<u8>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub r#type: Type,
    #[prost(string, tag = "3")]
    pub doc_string: String,
}

#[derive(Message)]
pub struct Type {
    #[prost(message, required, tag = "1")]
    pub tensor_type: TensorType,
}

#[derive(Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub elem_type: i32,
    #[prost(message, required, tag = "2")]
    pub shape: Shape,
}

#[derive(Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

#[derive(Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub dim_param: Option<String>,
}

/// The values of `TensorProto.DataType`.
pub mod data_type {
    pub const FLOAT: i32 = 1;
    pub const UINT8: i32 = 2;
    pub const INT64: i32 = 7;
    pub const STRING: i32 = 8;
    pub const BOOL: i32 = 9;
    pub const DOUBLE: i32 = 11;
    pub const UINT64: i32 = 13;
}

impl Attribute {
    pub fn int(name: &str, value: i64) -> Self {
        Self { name: name.into(), i: Some(value), r#type: 2, ..Self::default() }
    }

    pub fn tensor(name: &str, value: Tensor) -> Self {
        Self { name: name.into(), t: Some(value), r#type: 4, ..Self::default() }
    }

    pub fn ints(name: &str, ints: Vec<i64>) -> Self {
        Self { name: name.into(), ints, r#type: 7, ..Self::default() }
    }

    pub fn strings(name: &str, strings: Vec<String>) -> Self {
        Self { name: name.into(), strings, r#type: 8, ..Self::default() }
    }
}

impl Tensor {
    /// A vector whose values are yet to be set.
    pub fn vector(data_type: i32, length: usize) -> Self {
        Self { dims: vec![length as i64], data_type, ..Self::default() }
    }

    pub fn doubles(values: Vec<f64>) -> Self {
        let vector = Self::vector(data_type::DOUBLE, values.len());
        Self { double_data: values, ..vector }
    }

    pub fn integers(values: Vec<i64>) -> Self {
        let vector = Self::vector(data_type::INT64, values.len());
        Self { int64_data: values, ..vector }
    }
}

impl ValueInfo {
    /// A value for each row, or `columns` of them.
    pub fn rows(name: &str, elem_type: i32, columns: Option<usize>) -> Self {
        let rows = Dimension { dim_value: None, dim_param: Some("rows".into()) };
        let columns =
            columns.map(|count| Dimension { dim_value: Some(count as i64), dim_param: None });
        let shape = Shape { dim: std::iter::once(rows).chain(columns).collect() };
        let r#type = Type { tensor_type: TensorType { elem_type, shape } };
        Self { name: name.into(), r#type, doc_string: String::new() }
    }
}

impl Graph {
    /// Adds an operator of the standard domain.
    pub fn add(&mut self, op: &str, inputs: &[&str], outputs: &[&str], attribute: Vec<Attribute>) {
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let (input, output, domain) = (owned(inputs), owned(outputs), String::new());
        self.node.push(Node { input, output, op_type: op.into(), attribute, domain });
    }

    /// Adds an operator of [`ML_DOMAIN`].
    pub fn add_ml(&mut self, op: &str, input: &str, output: &str, attribute: Vec<Attribute>) {
        let (input, output, domain) = (vec![input.into()], vec![output.into()], ML_DOMAIN.into());
        self.node.push(Node { input, output, op_type: op.into(), attribute, domain });
    }

    pub fn constant(&mut self, name: &str, tensor: Tensor) {
        self.initializer.push(Tensor { name: name.into(), ..tensor });
    }

    pub fn cast(&mut self, input: &str, output: &str, to: i32) {
        self.add("Cast", &[input], &[output], vec![Attribute::int("to", to.into())]);
    }

    /// Makes a vector of a matrix that has one column.
    pub fn flatten(&mut self, input: &str, output: &str) {
        let shape = format!("{output}_shape");
        self.constant(&shape, Tensor::integers(vec![-1]));
        self.add("Reshape", &[input, &shape], &[output], vec![]);
    }

    /// Gives the inputs these distinct names. Any other value that has one of them gets an
    /// underscore at its end, or as many as make it unique.
    pub fn name_inputs(&mut self, names: &[&str]) {
        let own = self.input.iter().map(|input| input.name.clone());
        let mut renamed: HashMap<String, String> =
            own.zip(names.iter().map(|&name| name.into())).collect();
        let mut taken: HashSet<String> = names.iter().map(|&name| name.into()).collect();
        let in_nodes =
            self.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
        let ends = self.input.iter_mut().chain(&mut self.output).map(|value| &mut value.name);
        let constants = self.initializer.iter_mut().map(|tensor| &mut tensor.name);
        for name in ends.chain(in_nodes).chain(constants) {
            let unique = |name: &String| {
                let mut name = name.clone();
                while !taken.insert(name.clone()) {
                    name.push('_');
                }
                name
            };
            *name = renamed.entry(name.clone()).or_insert_with_key(unique).clone();
        }
    }
}
