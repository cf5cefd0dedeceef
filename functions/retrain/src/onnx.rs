//! Writes trees and factor models as ONNX. The message types declare only the fields of `onnx.proto` that are needed.

use braidcast_models::{FEATURES_PROPERTY, INPUT, OUTPUT, Schema};
use prost::Message;
use serde::Deserialize;

const IR_VERSION: i64 = 8;
const ML_DOMAIN: &str = "ai.onnx.ml";
const OPERATOR_SET_VERSION: i64 = 17;
const ML_OPERATOR_SET_VERSION: i64 = 3;

// These are values of `TensorProto.DataType`.
const FLOAT: i32 = 1;
const INT64: i32 = 7;

// These are values of `AttributeProto.AttributeType`.
const ATTRIBUTE_INT: i32 = 2;
const ATTRIBUTE_FLOATS: i32 = 6;
const ATTRIBUTE_INTS: i32 = 7;
const ATTRIBUTE_STRINGS: i32 = 8;

#[derive(Message)]
struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(message, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    operator_sets: Vec<OperatorSet>,
    #[prost(btree_map = "string, string", tag = "14")]
    metadata: std::collections::BTreeMap<String, String>,
}

#[derive(Message)]
struct OperatorSet {
    #[prost(string, required, tag = "1")]
    domain: String,
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    constants: Vec<Constant>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Value>,
    #[prost(message, tag = "12")]
    output: Option<Value>,
}

#[derive(Message)]
struct Constant {
    #[prost(int64, repeated, tag = "1")]
    shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    element_type: i32,
    #[prost(float, repeated, tag = "4")]
    values: Vec<f32>,
    #[prost(string, tag = "8")]
    name: String,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, tag = "2")]
    output: String,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    domain: String,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(float, repeated, tag = "7")]
    floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    strings: Vec<String>,
    /// The `ATTRIBUTE_` constant that says which of the fields above holds the value.
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, tag = "2")]
    kind: Option<ValueType>,
}

#[derive(Message)]
struct ValueType {
    #[prost(message, tag = "1")]
    tensor: Option<Tensor>,
}

#[derive(Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    element_type: i32,
    #[prost(message, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dimensions: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    size: Option<i64>,
}

/// Returns the bytes to append to a model to record its feature names. Concatenated protocol buffers merge into one.
pub fn feature_names(features: &[&str]) -> Vec<u8> {
    Model { metadata: [(FEATURES_PROPERTY.into(), features.join(","))].into(), ..Model::default() }.encode_to_vec()
}

/// Declares an input or output with any number of rows. Without `columns` it has one dimension.
fn value(name: &str, element_type: i32, columns: Option<usize>) -> Value {
    let sizes = [None].into_iter().chain(columns.map(|columns| Some(columns as i64)));
    let shape = Some(Shape { dimensions: sizes.map(|size| Dimension { size }).collect() });
    Value { name: name.into(), kind: Some(ValueType { tensor: Some(Tensor { element_type, shape }) }) }
}

fn node<const N: usize>(output: &str, operator: &str, inputs: [&str; N]) -> Node {
    Node { inputs: inputs.map(Into::into).into(), output: output.into(), operator: operator.into(), ..Node::default() }
}

fn model(graph: Graph) -> Vec<u8> {
    let operator_sets = vec![
        OperatorSet { domain: String::new(), version: OPERATOR_SET_VERSION },
        OperatorSet { domain: ML_DOMAIN.into(), version: ML_OPERATOR_SET_VERSION },
    ];
    Model { ir_version: IR_VERSION, graph: Some(graph), operator_sets, ..Model::default() }.encode_to_vec()
}

/// Builds the recommender's factor model. It describes a viewer by two weighted sums of the context vectors of the
/// channels in `history`. For each channel in `live`, it outputs the dot products of that channel's target vector with
/// the two sums.
pub fn factor_model(contexts: &[f32], targets: &[f32], dimensions: usize) -> Vec<u8> {
    let table = |name: &str, values: &[f32]| {
        let shape = vec![(values.len() / dimensions) as i64, dimensions as i64];
        Constant { shape, element_type: FLOAT, values: values.into(), name: name.into() }
    };
    let transposed = Attribute { name: "transA".into(), int: Some(1), kind: ATTRIBUTE_INT, ..Attribute::default() };
    model(Graph {
        name: "factors".into(),
        nodes: vec![
            node("watched", "Gather", ["contexts", "history"]),
            Node { attributes: vec![transposed], ..node("viewer", "Gemm", ["watched", "weights"]) },
            node("offered", "Gather", ["targets", "live"]),
            node(OUTPUT, "MatMul", ["offered", "viewer"]),
        ],
        constants: vec![table("contexts", contexts), table("targets", targets)],
        inputs: vec![value("history", INT64, None), value("weights", FLOAT, Some(2)), value("live", INT64, None)],
        output: Some(value(OUTPUT, FLOAT, Some(2))),
    })
}

/// A model whose every output is 0.
pub fn zero_model(schema: &Schema) -> Vec<u8> {
    let shape = vec![schema.width as i64, schema.outputs as i64];
    let zeros =
        Constant { shape, element_type: FLOAT, values: vec![0.0; schema.width * schema.outputs], name: "zeros".into() };
    let graph = Graph {
        name: "indifferent".into(),
        nodes: vec![node(OUTPUT, "MatMul", [INPUT, "zeros"])],
        constants: vec![zeros],
        inputs: vec![value(INPUT, FLOAT, Some(schema.width))],
        output: Some(value(OUTPUT, FLOAT, Some(schema.outputs))),
    };
    [model(graph), feature_names(schema.features)].concat()
}

/// One tree as XGBoost saves it: each list has an entry for each node.
#[derive(Deserialize)]
pub struct Tree {
    /// A leaf has -1 for both of its children.
    left_children: Vec<i64>,
    right_children: Vec<i64>,
    split_indices: Vec<i64>,
    /// A branch's threshold, or a leaf's value.
    split_conditions: Vec<f32>,
    default_left: Vec<i64>,
}

/// One node of one tree.
#[derive(Clone, Copy)]
struct TreeNode<'a> {
    output: usize,
    tree_number: usize,
    tree: &'a Tree,
    node: usize,
}

/// Builds a model in which each output is the sum of one list of trees. If there are `weights`, it adds a weighted sum
/// of the features. They have a row for each feature, with a column for each output.
pub fn tree_ensemble(outputs: &[Vec<Tree>], weights: Option<Vec<f32>>, features: &[&str]) -> Vec<u8> {
    let trees = outputs.iter().enumerate().flat_map(|(output, trees)| trees.iter().map(move |tree| (output, tree)));
    let mut nodes = Vec::new();
    for (tree_number, (output, tree)) in trees.enumerate() {
        nodes.extend((0..tree.left_children.len()).map(|node| TreeNode { output, tree_number, tree, node }));
    }
    let is_leaf = |at: &TreeNode| at.tree.left_children[at.node] < 0;
    let leaves: Vec<TreeNode> = nodes.iter().copied().filter(is_leaf).collect();

    let named = |name: &str, kind| Attribute { name: name.into(), kind, ..Attribute::default() };
    let ints = |name, nodes: &[TreeNode], of: fn(&TreeNode) -> i64| Attribute {
        ints: nodes.iter().map(of).collect(),
        ..named(name, ATTRIBUTE_INTS)
    };
    let values = |name, nodes: &[TreeNode]| Attribute {
        floats: nodes.iter().map(|at| at.tree.split_conditions[at.node]).collect(),
        ..named(name, ATTRIBUTE_FLOATS)
    };
    let modes = nodes.iter().map(|at| if is_leaf(at) { "LEAF" } else { "BRANCH_LT" }.into());
    let attributes = vec![
        Attribute { int: Some(outputs.len() as i64), ..named("n_targets", ATTRIBUTE_INT) },
        Attribute { strings: modes.collect(), ..named("nodes_modes", ATTRIBUTE_STRINGS) },
        ints("nodes_treeids", &nodes, |at| at.tree_number as i64),
        ints("nodes_nodeids", &nodes, |at| at.node as i64),
        ints("nodes_featureids", &nodes, |at| at.tree.split_indices[at.node]),
        ints("nodes_truenodeids", &nodes, |at| at.tree.left_children[at.node].max(0)),
        ints("nodes_falsenodeids", &nodes, |at| at.tree.right_children[at.node].max(0)),
        ints("nodes_missing_value_tracks_true", &nodes, |at| at.tree.default_left[at.node]),
        values("nodes_values", &nodes),
        ints("target_treeids", &leaves, |at| at.tree_number as i64),
        ints("target_nodeids", &leaves, |at| at.node as i64),
        ints("target_ids", &leaves, |at| at.output as i64),
        values("target_weights", &leaves),
    ];
    let trees = Node {
        inputs: vec![INPUT.into()],
        output: if weights.is_some() { "trees" } else { OUTPUT }.into(),
        operator: "TreeEnsembleRegressor".into(),
        attributes,
        domain: ML_DOMAIN.into(),
    };
    let linear = weights.is_some().then(|| node(OUTPUT, "Gemm", [INPUT, "weights", "trees"]));
    let shape = vec![features.len() as i64, outputs.len() as i64];
    let graph = Graph {
        name: "trees".into(),
        nodes: [trees].into_iter().chain(linear).collect(),
        constants: Vec::from_iter(weights.map(|values| Constant {
            shape,
            element_type: FLOAT,
            values,
            name: "weights".into(),
        })),
        inputs: vec![value(INPUT, FLOAT, Some(features.len()))],
        output: Some(value(OUTPUT, FLOAT, Some(outputs.len()))),
    };
    [model(graph), feature_names(features)].concat()
}
