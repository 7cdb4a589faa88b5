//! Values that serde buffers as it decodes them: in tagged and untagged enums, and in flattened fields.

use crate::support::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use taskloom::Json;
use taskloom::channel::PersistentChannels;

#[derive(Serialize, Deserialize)]
struct Pay<T> {
    value: T,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged<T> {
    Fields { value: T },
    Pay(Pay<T>),
    Map(BTreeMap<String, T>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged<T> {
    Fields { value: T },
}

#[derive(Serialize, Deserialize)]
struct Flattened<T> {
    id: u128,
    #[serde(flatten)]
    rest: T,
}

fn tagged<T: Clone>(value: T) -> [Tagged<T>; 3] {
    let map = [("value".to_owned(), value.clone())].into();
    [Tagged::Fields { value: value.clone() }, Tagged::Pay(Pay { value }), Tagged::Map(map)]
}

fn raw(text: &str) -> Json {
    serde_json::from_str(text).unwrap()
}

#[track_caller]
fn assert_carried<T: Serialize + DeserializeOwned>(value: T) {
    let (queue, echo) = (Backend::memory().queue(1), Kind::<T, T>::new("echo"));
    queue.register(echo, |_, value| Ok(value));
    let sent = Json::new(&value).unwrap();
    assert_eq!(Json::new(&output(&queue.submit(echo.task(value)).unwrap())).unwrap(), sent);
}

#[track_caller]
fn assert_refused<T: Serialize>(value: T) {
    let queue = Backend::memory().queue(1);
    let submitted = queue.submit(Kind::<&T>::new("any").task(&value)).map(drop);
    let published = PersistentChannels::in_memory().channel("any").publish(&value).map(drop);
    for result in [submitted, published] {
        assert!(matches!(&result, Err(Error::Encode(why)) if why.contains("serde(tag)")), "{result:?}");
    }
}

fn assert_carried_in_every_shape<T: Clone + Serialize + DeserializeOwned>(value: T) {
    tagged(value.clone()).into_iter().for_each(assert_carried);
    assert_carried(Untagged::Fields { value: value.clone() });
    assert_carried(Flattened { id: u128::MAX, rest: Pay { value: value.clone() } });
    assert_carried(Flattened { id: 0, rest: value });
}

#[test]
fn json_is_carried_with_its_keys_in_order() {
    for text in [r#"{"z":[18446744073709551615,-1,0.1,null,true],"a":{"\"":"é\n"}}"#, "null", r#""text""#, "[]"] {
        assert_carried_in_every_shape(raw(text));
    }
}

#[test]
fn a_task_record_is_carried() {
    const FLAKY: Kind<Vec<u8>> = Kind::new("flaky");
    let queue = Backend::memory().queue(1);
    queue.register(FLAKY, |_, _| Err("no".into()));
    let task = queue.submit(FLAKY.task(vec![1, 2])).unwrap();
    failure(&task);
    let value = record(&queue, task.id());
    tagged(value.clone()).into_iter().for_each(assert_carried);
    assert_carried(Untagged::Fields { value: value.clone() });
    assert_carried(Flattened { id: 0, rest: Pay { value } });
}

#[test]
fn what_a_tagged_enum_could_never_decode_is_refused() {
    tagged(1_u128).into_iter().for_each(assert_refused);
    tagged(vec![Some(-1_i128)]).into_iter().for_each(|inner| assert_refused([Pay { value: inner }]));
    tagged(BTreeMap::from([(7_u32, 0)])).into_iter().for_each(assert_refused);
    tagged(raw("[18446744073709551617]")).into_iter().for_each(assert_refused);
}

#[test]
fn the_same_values_are_carried_outside_a_tagged_enum() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    struct Labelled {
        value: u128,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", content = "value")]
    enum Adjacent {
        Wide(u128),
    }
    #[derive(Serialize, Deserialize)]
    struct Beside {
        name: String,
        tagged: Tagged<u8>,
        wide: (u128, Json, BTreeMap<u32, u8>),
    }
    assert_carried(Labelled { value: u128::MAX });
    assert_carried(Adjacent::Wide(u128::MAX));
    let wide = (u128::MAX, raw("18446744073709551617"), [(7, 0)].into());
    assert_carried(Beside { name: "Pay".into(), tagged: Tagged::Fields { value: 1 }, wide });
}

#[test]
fn digits_that_serdes_buffer_has_rounded_are_an_error() {
    let text = raw(r#"{"id":1,"value":18446744073709551617}"#);
    assert!(matches!(text.decode::<Flattened<Pay<Json>>>(), Err(Error::Decode(why)) if why.contains("64 bits")));
}
