//! The ConversionReview. It may hold a long list, so only one object at a time is taken apart.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    #[serde(borrow)]
    objects: Option<Vec<&'a RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    result: Value,
    converted_objects: Vec<Box<RawValue>>,
}

pub fn convert(review: &[u8]) -> serde_json::Result<String> {
    let Review { request } = serde_json::from_slice(review)?;
    let objects = request.objects.into_iter().flatten();
    let converted = objects.map(|object| convert_one(object, &request.desired_api_version));
    let (result, converted_objects) = match converted.collect() {
        Ok(objects) => (json!({"status": "Success"}), objects),
        Err(error) => (json!({"status": "Failure", "message": format!("{error:#}")}), Vec::new()),
    };
    serde_json::to_string(&Answer {
        api_version: "apiextensions.k8s.io/v1",
        kind: "ConversionReview",
        response: Response { uid: request.uid, result, converted_objects },
    })
}

fn convert_one(object: &RawValue, version: &str) -> anyhow::Result<Box<RawValue>> {
    let object: Value = serde_json::from_str(object.get())?;
    let name = object["metadata"]["name"].clone();
    let converted = quotum_api::convert(object, version)
        .map_err(|problem| anyhow::anyhow!("object {name}: {problem}"))?;
    Ok(to_raw_value(&converted)?)
}
