//! Records in a DynamoDB table.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue::{self, B, N, S};
use braidcast_storage::{Page, Record, RecordKey, Records, Result, Revision, StoreError, Swapped, WallTime};
use futures::{StreamExt, TryStreamExt, stream};

const READS_AT_ONCE: usize = 25;
const IS_AT_REVISION: &str = "revision = :revision AND expires_ms > :now";
const IS_ABSENT: &str = "attribute_not_exists(revision) OR expires_ms <= :now";

type Item = HashMap<String, AttributeValue>;

/// The table's keys are the strings `part` and `name`, and its time-to-live attribute is `expires`.
///
/// DynamoDB removes expired items days late, so every read and condition checks `expires_ms` instead.
pub struct DynamoDb {
    client: Client,
    table: String,
}

impl DynamoDb {
    pub fn new(config: &SdkConfig, table: String) -> Self {
        Self { client: Client::new(config), table }
    }
}

fn number(value: i64) -> AttributeValue {
    N(value.to_string())
}

fn item_key(key: &RecordKey) -> Item {
    [("part".into(), S(key.partition.clone())), ("name".into(), S(key.name.clone()))].into()
}

fn condition_values(expected: Option<Revision>) -> Option<Item> {
    let revision = expected.map(|revision| (":revision".into(), number(revision.0)));
    Some([(":now".into(), number(WallTime::now().0))].into_iter().chain(revision).collect())
}

fn unexpired_record(item: &Item) -> Option<Record> {
    let text = |name| item.get(name)?.as_s().ok().cloned();
    let number = |name| item.get(name)?.as_n().ok()?.parse().ok();
    if WallTime(number("expires_ms")?) <= WallTime::now() {
        return None;
    }
    Some(Record {
        key: RecordKey { partition: text("part")?, name: text("name")? },
        value: item.get("value")?.as_b().ok()?.as_ref().to_vec(),
        revision: Revision(number("revision")?),
    })
}

fn unavailable(error: impl std::error::Error) -> StoreError {
    crate::unavailable("DynamoDB", error)
}

fn swapped<T, E: ProvideErrorMetadata + std::error::Error + 'static>(
    result: std::result::Result<T, SdkError<E>>,
) -> Result<Swapped> {
    match result {
        Ok(_) => Ok(Swapped::Done),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(Swapped::Conflict),
        Err(error) => Err(unavailable(error)),
    }
}

#[async_trait]
impl Records for DynamoDb {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        let get = self.client.get_item().table_name(&self.table).set_key(Some(item_key(key))).consistent_read(true);
        Ok(get.send().await.map_err(unavailable)?.item.as_ref().and_then(unexpired_record))
    }

    /// Reads the items one by one. `BatchGetItem` would cost the same, and would leave us to retry throttled keys.
    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        let reads: Vec<_> = keys.iter().collect::<BTreeSet<_>>().into_iter().map(|key| self.get(key)).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        let mut item = item_key(key);
        item.insert("value".into(), B(Blob::new(value)));
        item.insert("revision".into(), number(revision.0));
        item.insert("expires_ms".into(), number(expires.map_or(i64::MAX, |at| at.0)));
        if let Some(at) = expires {
            item.insert("expires".into(), number(at.0 / 1000 + 1));
        }
        let put = self.client.put_item().table_name(&self.table).set_item(Some(item));
        let put = put.condition_expression(if expected.is_some() { IS_AT_REVISION } else { IS_ABSENT });
        swapped(put.set_expression_attribute_values(condition_values(expected)).send().await)
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        let delete = self.client.delete_item().table_name(&self.table).set_key(Some(item_key(key)));
        let delete = delete
            .condition_expression(IS_AT_REVISION)
            .set_expression_attribute_values(condition_values(Some(expected)));
        swapped(delete.send().await)
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        // DynamoDB refuses an empty key, and a limit that is not a positive 32-bit number.
        let after = after.filter(|name| !name.is_empty());
        let limit = limit.clamp(1, i32::MAX as usize);
        let start = after.map(|name| item_key(&RecordKey { partition: partition.into(), name: name.into() }));
        let query = self.client.query().table_name(&self.table).consistent_read(true).limit(limit as i32);
        let query = query.key_condition_expression("#part = :part").expression_attribute_names("#part", "part");
        let query = query.expression_attribute_values(":part", S(partition.into())).set_exclusive_start_key(start);
        let page = query.send().await.map_err(unavailable)?;
        let next = page.last_evaluated_key().and_then(|key| key.get("name")?.as_s().ok().cloned());
        Ok(Page { items: page.items().iter().filter_map(unexpired_record).collect(), next })
    }
}
