//! Keeps the JVM of the Java services running, and keeps it told of what lives on the node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{ApplicationId, ContainerId, Name};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::host::{Host, HostError, Order, Recipe};
use crate::grant::Grant;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// After this the daemon ends without waiting, and the JVM follows by itself.
const CLOSE_TIME: Duration = Duration::from_secs(15);
const MAX_UNHEARD_ENDS: usize = 10_000;

pub(super) enum Event {
    ApplicationStarted {
        id: ApplicationId,
        user: Name,
        service: String,
        data: Vec<u8>,
    },
    ApplicationFinished(ApplicationId),
    ContainerStarted(Box<Grant>),
    ContainerEnded(ContainerId),
    /// Dropped once all before it has been heard, or the JVM has failed to start.
    Marker(oneshot::Sender<()>),
    Close,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    /// The last that the service gave.
    pub metadata: Option<Vec<u8>>,
    /// Why it last failed to start, unless it has started since.
    pub failure: Option<String>,
}

type Statuses = BTreeMap<String, Status>;

pub(super) struct Jvm {
    /// The backlog is bounded in time: a JVM that leaves an order unanswered is killed.
    events: mpsc::UnboundedSender<Event>,
    statuses: watch::Receiver<Statuses>,
}

impl Jvm {
    pub fn start(recipe: Recipe) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let names = recipe.settings.services.iter().map(|service| (service.name.clone(), Status::default()));
        let (statuses, receiver) = watch::channel(names.collect());
        tokio::spawn(Keeper { recipe: Arc::new(recipe), events, statuses, live: Live::default() }.run());
        Self { events: sender, statuses: receiver }
    }

    pub fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub fn status(&self, name: &str) -> Option<Status> {
        self.statuses.borrow().get(name).cloned()
    }

    pub fn metadata(&self) -> Vec<(String, Vec<u8>)> {
        let statuses = self.statuses.borrow();
        statuses.iter().filter_map(|(name, status)| Some((name.clone(), status.metadata.clone()?))).collect()
    }

    pub async fn settle(&self) {
        let (marker, passed) = oneshot::channel();
        self.tell(Event::Marker(marker));
        let _ = passed.await;
    }

    pub async fn close(&self) {
        self.tell(Event::Close);
        let _ = timeout(CLOSE_TIME, self.events.closed()).await;
    }
}

/// The orders that would bring a new JVM up to date.
#[derive(Default)]
struct Live {
    applications: BTreeMap<ApplicationId, BTreeMap<String, Order>>,
    containers: BTreeMap<ContainerId, Grant>,
    /// A service would recover its state for these applications, and keep it for ever.
    unheard_ends: BTreeSet<ApplicationId>,
}

impl Live {
    /// Returns the order that passes the event on, unless it is no news.
    fn apply(&mut self, event: Event) -> Option<Order> {
        match event {
            Event::ApplicationStarted { id, user, service, data } => {
                let order = Order::new("initializeApplication").text(id).text(&service).text(user).bytes(&data);
                let earlier = self.applications.entry(id).or_default().insert(service, order.clone());
                Some(order).filter(|order| earlier.as_ref() != Some(order))
            }
            Event::ApplicationFinished(id) => {
                self.applications.remove(&id);
                self.unheard_ends.insert(id);
                if self.unheard_ends.len() > MAX_UNHEARD_ENDS {
                    self.unheard_ends.pop_first();
                }
                Some(Order::new("stopApplication").text(id))
            }
            Event::ContainerStarted(container) => {
                let order = order_about(&container, "initializeContainer");
                self.applications.entry(container.id.application()).or_default();
                self.containers.insert(container.id, *container).is_none().then_some(order)
            }
            Event::ContainerEnded(id) => Some(order_about(&self.containers.remove(&id)?, "stopContainer")),
            Event::Marker(marker) => {
                drop(marker);
                None
            }
            Event::Close => None,
        }
    }

    fn orders(&self) -> Vec<Order> {
        let ends = self.unheard_ends.iter().map(|id| Order::new("stopApplication").text(id));
        let applications = self.applications.values().flat_map(BTreeMap::values).cloned();
        let containers = self.containers.values().map(|container| order_about(container, "initializeContainer"));
        ends.chain(applications).chain(containers).collect()
    }
}

fn order_about(container: &Grant, verb: &str) -> Order {
    let kind = if container.is_master { "APPLICATION_MASTER" } else { "TASK" };
    let (memory, vcores) = (container.resources.memory_mb(), container.resources.vcores());
    Order::new(verb).text(container.id).text(&container.user).text(memory).text(vcores).text(kind)
}

struct Keeper {
    recipe: Arc<Recipe>,
    events: mpsc::UnboundedReceiver<Event>,
    statuses: watch::Sender<Statuses>,
    live: Live,
}

impl Keeper {
    async fn run(mut self) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let began = Instant::now();
            match self.start().await {
                Ok(host) => {
                    let Err(error) = self.relay(host).await else { return };
                    tracing::error!("the JVM of the auxiliary services will be started again: {error}");
                    // Containers wait for the next JVM, unless this one was not the first to die young.
                    if began.elapsed() > LONGEST_PAUSE || pause == SHORTEST_PAUSE {
                        pause = SHORTEST_PAUSE * 2;
                        continue;
                    }
                    self.fail_all(&error);
                }
                Err(Some(error)) => self.fail_all(&error),
                Err(None) => {}
            }
            if !self.sit_out(pause).await {
                return;
            }
            pause = LONGEST_PAUSE.min(pause * 4);
        }
    }

    /// There is no error to add if each service has failed for a reason of its own.
    async fn start(&mut self) -> Result<Host, Option<HostError>> {
        let mut host = Host::start(&self.recipe).await?;
        let mut is_needed = false;
        for service in &self.recipe.settings.services {
            match host.start_service(service).await? {
                Ok(metadata) => {
                    tracing::info!("{} has started", service.name);
                    is_needed = true;
                    self.update(&service.name, |status| *status = Status { metadata, failure: None });
                }
                Err(reason) => self.fail(&service.name, reason),
            }
        }
        if !is_needed {
            host.stop().await;
            return Err(None);
        }
        Ok(host)
    }

    /// Succeeds when the node is closing.
    async fn relay(&mut self, mut host: Host) -> Result<(), HostError> {
        for order in self.live.orders() {
            host.call(&order).await?;
        }
        loop {
            self.live.unheard_ends.clear();
            let event = tokio::select! {
                biased;
                error = host.ended() => return Err(error),
                event = self.events.recv() => event,
            };
            match event {
                Some(Event::Close) => {
                    while let Some((id, _)) = self.live.applications.pop_first() {
                        if host.call(&Order::new("stopApplication").text(id)).await.is_err() {
                            break;
                        }
                    }
                    break;
                }
                Some(event) => {
                    if let Some(order) = self.live.apply(event) {
                        host.call(&order).await?;
                    }
                }
                None => break,
            }
        }
        host.stop().await;
        Ok(())
    }

    /// Keeps up with the node while there is no JVM. Returns whether the node is still open.
    async fn sit_out(&mut self, pause: Duration) -> bool {
        let deadline = Instant::now() + pause;
        while let Ok(event) = timeout_at(deadline, self.events.recv()).await {
            match event {
                Some(Event::Close) | None => return false,
                Some(event) => drop(self.live.apply(event)),
            }
        }
        true
    }

    fn fail_all(&self, error: &HostError) {
        self.recipe.settings.services.iter().for_each(|service| self.fail(&service.name, error.to_string()));
    }

    fn fail(&self, name: &str, reason: String) {
        self.update(name, |status| {
            if status.failure.as_ref() != Some(&reason) {
                tracing::error!("{name} is not running, so containers that need it are refused: {reason}");
            }
            status.failure = Some(reason);
        });
    }

    fn update(&self, name: &str, change: impl FnOnce(&mut Status)) {
        self.statuses.send_modify(|statuses| change(statuses.entry(name.to_owned()).or_default()));
    }
}
