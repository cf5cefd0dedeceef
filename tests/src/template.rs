//! Reads functions, routes and permissions out of the AWS template.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// `infra/template.yaml`, as cfn-lint's parser reads it.
pub struct Template(Value);

impl Template {
    pub fn read() -> &'static Self {
        static TEMPLATE: LazyLock<Template> = LazyLock::new(|| {
            let script = "import json; from cfnlint.decode import cfn_yaml; print(json.dumps(cfn_yaml.load('infra/template.yaml')))";
            let output = Command::new("python3").current_dir(crate::root()).args(["-c", script]).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Template(serde_json::from_slice(&output.stdout).unwrap())
        });
        &TEMPLATE
    }

    pub fn default_of(&self, parameter: &str) -> &Value {
        &self.0["Parameters"][parameter]["Default"]
    }

    pub fn properties(&self, resource: &str) -> &Value {
        &self.0["Resources"][resource]["Properties"]
    }

    pub fn resources(&self) -> impl Iterator<Item = &Value> {
        self.0["Resources"].as_object().unwrap().values()
    }

    /// Each function's program, and its properties.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.resources().filter_map(|resource| {
            let zip = resource["Properties"]["CodeUri"].as_str()?;
            Some((zip.rsplit('/').next()?.strip_suffix(".zip")?, &resource["Properties"]))
        })
    }

    /// Returns each route as its function's program, its method and its path.
    pub fn routes(&self) -> Vec<(&str, &str, &str)> {
        let events = self.functions().flat_map(|(program, function)| {
            function["Events"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.values())
                .map(move |event| (program, &event["Properties"]))
        });
        events
            .filter_map(|(program, route)| Some((program, route["Method"].as_str()?, route["Path"].as_str()?)))
            .collect()
    }

    /// The function and the route that API Gateway would choose, and the route's `{proxy+}` if it has one.
    pub fn route<'a>(&self, method: &str, path: &'a str) -> Option<(&str, String, Option<&'a str>)> {
        self.routes().into_iter().filter(|(_, own, _)| *own == method).find_map(|(program, _, pattern)| {
            let rest = pattern.strip_suffix("{proxy+}").and_then(|start| path.strip_prefix(start));
            (rest.is_some() || pattern == path).then(|| (program, format!("{method} {pattern}"), rest))
        })
    }

    /// Returns what a role may do, as pairs of a resource and an action. The resource is the first word of the
    /// statement's name.
    pub fn permissions(&self, role: &str) -> BTreeSet<(String, String)> {
        let mut permissions = BTreeSet::new();
        let attached = self.resources().map(|resource| &resource["Properties"]);
        let attached = attached.filter(|policy| policy["RoleName"]["Ref"] == role && policy["PolicyName"] == "purge");
        let policies = attached.chain([&self.properties(role)["Policies"][0]]);
        for statement in policies.flat_map(|policy| policy["PolicyDocument"]["Statement"].as_array().unwrap()) {
            let name = statement["Sid"].as_str().unwrap();
            let resource = &name[..1 + name[1..].find(char::is_uppercase).unwrap()];
            permissions.extend(
                statement["Action"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|action| (resource.into(), action.as_str().unwrap().into())),
            );
        }
        permissions
    }
}
