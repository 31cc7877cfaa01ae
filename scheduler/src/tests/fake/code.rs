//! The language of the fake tiers. Statements are separated by `;`.
//!
//! | Statement | Does |
//! |---|---|
//! | `set NAME VALUE`, `get NAME` | sets or prints a variable. `opaque` cannot be packed, and `database` is an open database |
//! | `say WORD` | prints a word |
//! | `append FILE WORD`, `cat FILE` | writes or prints a file; a missing one prints as `-`. Only a name can follow `/tmp/` |
//! | `call TOOL NUMBER`, `fetch HOST` | prints a tool's value or `refused`; asks the proxy for a host |
//! | `linux STATEMENT` | does nothing in wasm |
//! | `poll FILE` | waits until a file exists |
//! | `raise SIGNAL`, `await SIGNAL` | meets the test |
//! | `clock` | prints a reading that differs from tier to tier, unless it is replayed |
//! | `need`, `import ...` | climbs from wasm |
//! | `upgrade` | climbs from wasm, unless that has been upgraded |
//! | `exit` | ends the interpreter |

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use rung_tiers::file::{self, NodeId, Place, Reply, Request};
use rung_tiers::{Ending, FromGuest, LinuxState, Program};
use rung_wire::Caller;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use super::guest::Guest;

pub type Variables = BTreeMap<String, String>;
pub type FileCall = (Request, oneshot::Sender<file::Result>);

/// The id of the interpreter that runs commands.
pub const COMMAND: &str = "command";
/// The variable that holds the clock reading of a cell that is being rerun.
const READING: &str = "reading";
const DONE: Ending = Ending::Returned(0);

#[derive(Clone)]
pub struct Interpreter {
    pub guest: Arc<Guest>,
    pub id: String,
    /// The variables that a rewind goes back to.
    pub before_cell: Arc<Mutex<Variables>>,
    pub linux_state: LinuxState,
    pub files: mpsc::UnboundedSender<FileCall>,
    pub said: mpsc::UnboundedSender<FromGuest>,
}

impl Interpreter {
    pub async fn run(self, program: Program) -> Ending {
        let (request, is_cell) = match program {
            Program::Python(request) => (records(&request), false),
            Program::Cell(request) | Program::CellOf(_, request) => (records(&request), true),
            Program::Command(words) | Program::CommandWithoutInput(words) => {
                return self.run_command(str::from_utf8(&words[0]).unwrap()).await;
            }
            Program::Rewind => return self.replace(self.before_cell.lock().clone()),
            Program::EndContext | Program::BeginReplay => return self.replace(Variables::new()),
            Program::FindDatabases => {
                return Ending::Returned(self.variables(|all| all.contains_key("database")).into());
            }
            _ => return DONE,
        };
        let source = request.get("source").map_or("", String::as_str);
        match request.get("action").map(String::as_str) {
            None => {}
            Some("export") => return self.export(),
            Some("unpack") if self.guest.world.vm_fails_to_unpack.load(SeqCst) => {
                return Ending::Code(1);
            }
            Some("unpack") => return self.replace(serde_json::from_str(source).unwrap()),
            Some(_) => return DONE,
        }
        *self.before_cell.lock() = self.variables(|variables| variables.clone());
        if let Some(reading) = request.get("readings").filter(|reading| !reading.is_empty()) {
            self.variables(|variables| variables.insert(READING.into(), reading.clone()));
        }
        match self.execute(source).await {
            Some(ending) => ending,
            None if is_cell => {
                *self.before_cell.lock() = self.variables(|variables| variables.clone());
                DONE
            }
            None => Ending::Code(0),
        }
    }

    /// Runs a command in wasm, which cannot use a `/tmp` that the VM has.
    async fn run_command(&self, source: &str) -> Ending {
        if source.contains("/tmp/") && !self.linux_state.changed_paths.is_empty() {
            self.say(FromGuest::Need(rung_wire::Need::Files));
            return Ending::Escalate("/tmp needs Linux".into());
        }
        self.execute(source).await.unwrap_or(Ending::Code(0))
    }

    /// Returns an ending if the code does not run to its end.
    pub async fn execute(&self, source: &str) -> Option<Ending> {
        let world = &self.guest.world;
        for statement in source.split(';') {
            let words: Vec<_> = statement.split_whitespace().collect();
            let words = match &words[..] {
                ["linux", rest @ ..] if self.guest.is_linux() => rest,
                ["linux", ..] => continue,
                all => all,
            };
            match *words {
                ["call", tool, number] => self.print(&self.call(tool, number).await),
                ["fetch", host] => {
                    self.exchange(&format!("GET http://{host}/ HTTP/1.0\r\n\r\n")).await;
                }
                ["set", name, value] => {
                    self.variables(|variables| variables.insert(name.into(), value.into()));
                }
                ["get", name] => {
                    let value = self.variables(|variables| variables.get(name).cloned());
                    self.print(value.as_deref().unwrap_or("-"));
                }
                ["say", word] => self.print(word),
                ["append", name, word] => self.append(name, word).await,
                ["cat", name] => self.print(self.read(name).await.as_deref().unwrap_or("-")),
                ["poll", name] => {
                    while self.read(name).await.is_none() {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                }
                ["raise", signal] => world.raise(signal),
                ["await", signal] => world.wait_for(signal).await,
                ["clock"] => {
                    let replayed = self.variables(|variables| variables.remove(READING));
                    let reading = replayed.unwrap_or_else(|| self.guest.tier.as_str().into());
                    self.say(FromGuest::Readings(reading.clone().into()));
                    self.print(&reading);
                }
                ["need"] | ["import", _] if !self.guest.is_linux() => {
                    return Some(Ending::Escalate("it needs a process".into()));
                }
                ["upgrade"] if !self.guest.is_linux() && !world.is_upgraded.load(SeqCst) => {
                    return Some(Ending::Escalate("it needs a package".into()));
                }
                ["exit"] => {
                    self.replace(Variables::new());
                    return Some(Ending::Code(3));
                }
                [] | ["need" | "upgrade"] | ["import", _] => {}
                _ => panic!("{statement:?} is no statement"),
            }
        }
        None
    }

    fn variables<T>(&self, visit: impl FnOnce(&mut Variables) -> T) -> T {
        visit(self.guest.memory.lock().entry(self.id.clone()).or_default())
    }

    fn replace(&self, new: Variables) -> Ending {
        self.variables(|variables| *variables = new);
        DONE
    }

    fn export(&self) -> Ending {
        let mut variables = self.variables(|variables| variables.clone());
        let names = variables.keys().cloned().collect::<Vec<_>>().join(" ");
        let lost = variables.remove("opaque").map_or("", |_| "opaque");
        let state = serde_json::to_string(&variables).unwrap();
        for (key, value) in [("names", &*names), ("lost", lost), ("state", &state), ("outline", "")]
        {
            self.say(FromGuest::Report(format!("{key} {}\n{value}", value.len()).into()));
        }
        DONE
    }

    fn say(&self, message: FromGuest) {
        drop(self.said.send(message));
    }

    fn print(&self, word: &str) {
        self.say(FromGuest::Stdout(format!("{word}\n").into()));
    }

    async fn call(&self, tool: &str, number: &str) -> String {
        let call = format!(r#"{{"name": "{tool}", "args": [{number}]}}"#);
        let answer = if self.guest.is_linux() {
            let head = format!("POST /tools HTTP/1.0\r\nContent-Length: {}", call.len());
            self.exchange(&format!("{head}\r\n\r\n{call}")).await
        } else {
            let (answer, answered) = oneshot::channel();
            *self.guest.tool_answer.lock() = Some(answer);
            self.say(FromGuest::Call(1, call.into()));
            String::from_utf8(answered.await.unwrap()).unwrap()
        };
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        answer.get("value").map_or("refused".into(), ToString::to_string)
    }

    /// Sends the gateway a request as an agent would, and returns the body of its response.
    async fn exchange(&self, request: &str) -> String {
        let (mut near, far) = tokio::io::duplex(4096);
        (self.guest.connect)(far);
        let caller =
            if self.id == COMMAND { Caller::Other } else { Caller::Context(self.id.clone()) };
        near.write_all(&[&caller.line(), request.as_bytes()].concat()).await.unwrap();
        let mut response = String::new();
        near.read_to_string(&mut response).await.unwrap();
        response.split_once("\r\n\r\n").unwrap().1.into()
    }

    async fn ask(&self, request: Request) -> file::Result {
        let (answer, answered) = oneshot::channel();
        drop(self.files.send((request, answer)));
        answered.await.unwrap_or(Err(file::Errno::Io))
    }

    async fn open(&self, name: &str) -> Option<NodeId> {
        let Ok(Reply::Attr(attr)) = self.ask(Request::Lookup(place(name))).await else {
            return None;
        };
        self.ask(Request::Open(attr.node)).await.ok().map(|_| attr.node)
    }

    async fn read(&self, name: &str) -> Option<String> {
        let node = self.open(name).await?;
        let read = self.ask(Request::Read { node, offset: 0, length: 1000 }).await;
        self.ask(Request::Close(node)).await.unwrap();
        let Ok(Reply::Data(bytes)) = read else { panic!("{read:?}") };
        String::from_utf8(bytes).ok()
    }

    async fn append(&self, name: &str, word: &str) {
        let node = match self.open(name).await {
            Some(node) => node,
            None => match self.ask(Request::Create { place: place(name), mode: 0o644 }).await {
                Ok(Reply::Attr(attr)) => attr.node,
                other => panic!("{other:?}"),
            },
        };
        self.ask(Request::Write { node, offset: None, data: word.into() }).await.unwrap();
        self.ask(Request::Close(node)).await.unwrap();
    }
}

fn place(name: &str) -> Place {
    match name.strip_prefix("/tmp/") {
        Some(name) => Place { parent: NodeId::TMP, name: name.into() },
        None => Place { parent: NodeId::WORKSPACE, name: name.into() },
    }
}

/// Returns the last value of each key in a runner's request.
fn records(mut request: &[u8]) -> BTreeMap<String, String> {
    let mut records = BTreeMap::new();
    while let Some(end) = request.iter().position(|byte| *byte == b'\n') {
        let (key, length) = str::from_utf8(&request[..end]).unwrap().split_once(' ').unwrap();
        let (value, rest) = request[end + 1..].split_at(length.parse().unwrap());
        records.insert(key.into(), String::from_utf8_lossy(value).into());
        request = rest;
    }
    records
}
