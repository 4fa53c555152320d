//! storaged's calls: writes and scans.

use std::collections::HashMap;

use super::catalog::{Kind, Of};
use super::cluster::{Cluster, Daemon, Shared};
use super::fault::Code;
use super::key::{Key, prefix};
use super::listener::Outcome;
use super::ngql::{Expr, change};
use super::store::{Manner, Put, Store};
use super::value::{Name, Props, Table, Value, named};
use crate::fields;
use crate::standin::thrift::{I32, STRUCT, Thrift};

pub fn answer(cluster: &Shared, storaged: usize, method: &str, request: &Thrift) -> Outcome {
    let space = request.at(1).int() as i32;
    let call = &mut Call { cluster, storaged, space, request, failed: Vec::new() };
    match method {
        "addVertices" => call.insert(Of::Tag).map_or_else(Outcome::Crash, Outcome::Reply),
        "addEdges" => call.insert(Of::Edge).map_or_else(Outcome::Crash, Outcome::Reply),
        "updateVertex" => call.update(Of::Tag).map_or_else(Outcome::Crash, Outcome::Reply),
        "updateEdge" => call.update(Of::Edge).map_or_else(Outcome::Crash, Outcome::Reply),
        "deleteTags" => call.delete(Of::Tag).map_or_else(Outcome::Crash, Outcome::Reply),
        "deleteEdges" => call.delete(Of::Edge).map_or_else(Outcome::Crash, Outcome::Reply),
        "scanVertex" | "scanEdge" if !request.at(7).bytes().is_empty() => {
            Outcome::Crash("the stand-in does not know this: a scan with a filter".into())
        }
        "scanVertex" => Outcome::Reply(call.scan(Of::Tag)),
        "scanEdge" => Outcome::Reply(call.scan(Of::Edge)),
        _ => Outcome::NoSuchMethod,
    }
}

struct Call<'a> {
    cluster: &'a Shared,
    storaged: usize,
    space: i32,
    request: &'a Thrift,
    failed: Vec<Thrift>,
}

/// The id of a label to scan, and the properties wanted.
type Wanted = (i32, Vec<Name>);

fn names(list: &Thrift) -> Vec<Name> {
    list.items().iter().map(|name| name.text().into()).collect()
}

impl Call<'_> {
    /// Works on a partition if this storaged leads it, and notes a failure.
    fn in_part<T>(&mut self, part: u32, work: impl FnOnce(&mut Store) -> Result<T, Code>) -> Option<T> {
        let cluster: &mut Cluster = &mut self.cluster.lock();
        let mut leader = None;
        let result = cluster.store(self.space).map(|store| store.space).and_then(|space| {
            if !(1..=space.partitions).contains(&part) || cluster.peers(&space, part).all(|peer| peer != self.storaged)
            {
                return Err(Code::NoPart);
            }
            leader = cluster.leader(&space, part);
            if leader == Some(self.storaged) { work(&mut cluster.store(self.space)?) } else { Err(Code::NotLeader) }
        });
        let failure = |code| {
            let leader = (code == Code::NotLeader).then(|| cluster.address(leader.map(Daemon::Storaged)));
            self.failed.push(fields![code as i32, part as i32].maybe(3, leader));
        };
        result.map_err(failure).ok()
    }

    fn result(&mut self) -> Thrift {
        fields![Thrift::structs(self.failed.drain(..)), 1_i64]
    }

    /// Fails with what would crash the real one, as the calls that write do.
    fn id(&self, value: &Thrift) -> Result<Vec<u8>, String> {
        let integers = self.cluster.lock().store(self.space).is_ok_and(|store| store.space.vid == Kind::Int64);
        match value.get(5) {
            Some(Thrift::Binary(id)) if !integers || id.len() == 8 => Ok(id.clone()),
            _ => Err(format!("an id is not a string, or an integer id is not 8 bytes: {value:?}")),
        }
    }

    fn tag_key(&self, part: u32, id: &Thrift, label: &Thrift) -> Result<Key, String> {
        Ok(Key { part, from: self.id(id)?, label: label.int() as i32, edge: None })
    }

    fn edge_key(&self, part: u32, key: &Thrift) -> Result<Key, String> {
        Ok(Key { edge: Some((key.at(3).int(), self.id(key.at(4))?)), ..self.tag_key(part, key.at(1), key.at(2))? })
    }

    fn update(&mut self, of: Of) -> Result<Thrift, String> {
        let (request, part) = (self.request, self.request.at(2).int() as u32);
        let (key, settings) = match of {
            Of::Tag => (self.tag_key(part, request.at(3), request.at(4))?, request.at(5)),
            Of::Edge => (self.edge_key(part, request.at(3))?, request.at(4)),
        };
        let constant = |setting: &Thrift| {
            let value = Thrift::from_compact(setting.at(2).bytes().strip_prefix(&[0])?).ok()?;
            Some((setting.at(1).text().into(), Expr::Constant(Value::from_thrift(&value))))
        };
        let changes: Option<Vec<_>> = settings.items().iter().map(constant).collect();
        let changes = changes.ok_or("the stand-in does not know this: an update to what is not a constant")?;
        self.in_part(part, |store| change(store, &key, &changes, None, false));
        Ok(fields![self.result()])
    }

    fn delete(&mut self, of: Of) -> Result<Thrift, String> {
        for (part, elements) in self.request.at(2).pairs() {
            let (part, mut keys) = (part.int() as u32, Vec::new());
            for element in elements.items() {
                match of {
                    Of::Edge => keys.push(self.edge_key(part, element)),
                    Of::Tag => {
                        keys.extend(element.at(2).items().iter().map(|tag| self.tag_key(part, element.at(1), tag)))
                    }
                }
            }
            let keys = keys.into_iter().collect::<Result<Vec<_>, _>>()?;
            let width = self.cluster.lock().store(self.space).map_or(usize::MAX, |store| store.space.vid.width());
            if of == Of::Tag && keys.iter().any(|key| key.from.len() > width) {
                return Err("deleteTags was given an id that is too long".into());
            }
            self.in_part(part, |store| keys.iter().try_for_each(|key| store.remove(key)));
        }
        Ok(fields![self.result()])
    }

    fn insert(&mut self, of: Of) -> Result<Thrift, String> {
        let request = self.request;
        let manner = Manner { if_not_exists: request.at(4).int() != 0, ignore_existed_index: request.at(5).int() != 0 };
        let edge_names = names(request.at(3));
        let tag_names: HashMap<_, _> =
            request.at(3).pairs().iter().map(|(tag, list)| (tag.int() as i32, names(list))).collect();
        let values = |list: &Thrift| list.items().iter().map(Value::from_thrift).collect::<Vec<_>>();
        for (part, elements) in request.at(2).pairs() {
            let (part, mut rows) = (part.int() as u32, Vec::new());
            for element in elements.items() {
                let key = element.at(1);
                if of == Of::Edge {
                    rows.push((self.edge_key(part, key)?, &edge_names[..], values(element.at(2))));
                    continue;
                }
                for tag in element.at(2).items() {
                    let names = tag_names.get(&(tag.at(1).int() as i32)).map_or(&[][..], Vec::as_slice);
                    rows.push((self.tag_key(part, key, tag.at(1))?, names, values(tag.at(2))));
                }
            }
            if let Some((_, names, values)) = rows.iter().find(|(_, names, values)| values.len() < names.len()) {
                return Err(format!("a row has {} values for {} names", values.len(), names.len()));
            }
            let puts: Vec<_> =
                rows.iter().map(|(key, names, values)| Put { key: key.clone(), names, values }).collect();
            self.in_part(part, |store| store.insert(&puts, manner));
        }
        Ok(fields![self.result()])
    }

    fn scan(&mut self, of: Of) -> Thrift {
        let (request, limit) = (self.request, usize::try_from(self.request.at(4).int()).unwrap_or(usize::MAX));
        let space = self.cluster.lock().store(self.space).map(|store| store.space);
        let mut table = Table::new(of.pick(&["_vid"][..], &[]), []);
        let (mut wanted, mut fault) = (Vec::new(), space.as_ref().err().copied());
        for (space, asked) in
            space.iter().flat_map(|space| request.at(3).items().iter().map(move |asked| (space, asked)))
        {
            let (id, mut names) = (asked.at(1).int() as i32, names(asked.at(2)));
            let label = space.numbered(of, id).and_then(|label| {
                if names.is_empty() {
                    names = label.schema().columns.iter().map(|column| column.name.clone()).collect();
                }
                let special = of.pick(&["_vid", "_tag"][..], &["_src", "_dst", "_rank", "_type"]);
                let known = names.iter().all(|name| special.contains(&&**name) || label.column(name).is_some());
                known.then_some(label).ok_or(Code::NoEdgeProperty)
            });
            let prefix = label.map_or("", |label| &label.name);
            table.columns.extend(names.iter().map(|name| Name::from(format!("{prefix}.{name}"))));
            match label {
                Ok(_) => wanted.push((id, names)),
                Err(code) if of == Of::Edge => fault = Some(code),
                // The server loses this error, and finds no rows.
                Err(_) => {}
            }
        }
        let mut cursors = Vec::new();
        for (part, cursor) in request.at(2).pairs() {
            let (number, start) =
                (part.int() as u32, cursor.get(1).map(Thrift::bytes).filter(|start| !start.is_empty()));
            let read =
                |store: &mut Store| fault.map_or_else(|| Ok(page(store, of, &wanted, number, start, limit)), Err);
            if let Some((rows, next)) = self.in_part(number, read) {
                table.rows.extend(rows);
                cursors.push((part.clone(), fields![].maybe(1, next.as_deref())));
            }
        }
        fields![self.result()]
            .maybe(2, fault.is_none().then(|| table.to_thrift()))
            .with(3, Thrift::Map(I32, STRUCT, cursors))
    }
}

/// Up to `limit` rows, and the key to go on from.
fn page(
    store: &Store,
    of: Of,
    wanted: &[Wanted],
    part: u32,
    start: Option<&[u8]>,
    limit: usize,
) -> (Vec<Vec<Value>>, Option<Vec<u8>>) {
    let mut rows = Vec::new();
    let mut entries = store
        .range(prefix(of, part), start)
        .filter_map(|(bytes, row)| Some((Key::decode(&store.space, bytes)?, bytes, row)))
        .peekable();
    let is_wanted = |key: &Key| wanted.iter().any(|(id, ..)| *id == key.label);
    while rows.len() < limit {
        let Some((first, _, row)) = entries.find(|(key, ..)| is_wanted(key)) else { break };
        let mut found = vec![(first.label, store.read(&first, row))];
        // A scan of vertices stops only at a wanted tag of the next vertex.
        while let Some((key, _, row)) =
            entries.next_if(|(key, ..)| of == Of::Tag && (key.from == first.from || !is_wanted(key)))
        {
            found.extend(is_wanted(&key).then(|| (key.label, store.read(&key, row))));
        }
        if found.iter().all(|(_, props)| props.is_none()) {
            continue;
        }
        let mut values = Vec::from_iter((of == Of::Tag).then(|| store.space.id_value(&first.from)));
        for (id, names) in wanted {
            let props = found.iter().find(|(label, _)| label == id).and_then(|(_, props)| props.as_ref());
            values.extend(
                names.iter().map(|name| props.map_or(Value::Empty, |(_, props)| cell(store, &first, *id, props, name))),
            );
        }
        rows.push(values);
    }
    (rows, entries.next().map(|(_, bytes, _)| bytes.clone()))
}

fn cell(store: &Store, key: &Key, label: i32, props: &Props, name: &str) -> Value {
    match (name, &key.edge) {
        ("_vid", None) | ("_src", Some(_)) => store.space.id_value(&key.from),
        ("_tag", None) | ("_type", Some(_)) => Value::Int(label.into()),
        ("_dst", Some((_, to))) => store.space.id_value(to),
        ("_rank", Some((rank, _))) => Value::Int(*rank),
        _ => named(props, name).cloned().unwrap_or_default(),
    }
}
