//! The workload of each row. In the output, the server's name follows the row's, as in `N1.16.redis`.

use crate::plan::{Bulk, Fleet, Groups, Load};

pub struct FleetRow {
    pub name: &'static str,
    /// The row that shows the server's CPU for each task of this one.
    pub cost: Option<&'static str>,
    pub fleet: Fleet,
}

const USUAL: Fleet = Fleet {
    nodes: 16,
    workers: 8,
    sleep: (50, 150),
    delay_millis: 1,
    groups: Groups::None,
    limit: None,
    load: Load::Backlog,
};
const MANY_GROUPS: Groups = Groups::Limited { count: 1_000, limit: 4 };
const ONE_GROUP: Groups = Groups::Limited { count: 1, limit: 4 };
const CLIENTS: Load = Load::Clients { count: 200, per_second: 500 };

pub const FLEETS: [FleetRow; 11] = [
    FleetRow { name: "N1.16", cost: Some("N6.16"), fleet: USUAL },
    FleetRow { name: "N1.48", cost: Some("N6.48"), fleet: Fleet { nodes: 48, ..USUAL } },
    FleetRow { name: "N2", cost: None, fleet: Fleet { delay_millis: 5, ..USUAL } },
    FleetRow { name: "N3", cost: None, fleet: Fleet { groups: MANY_GROUPS, ..USUAL } },
    FleetRow { name: "N4.1000", cost: None, fleet: Fleet { groups: MANY_GROUPS, load: CLIENTS, ..USUAL } },
    FleetRow { name: "N4.1", cost: None, fleet: Fleet { groups: ONE_GROUP, load: CLIENTS, ..USUAL } },
    FleetRow { name: "N5", cost: Some("N6.short"), fleet: Fleet { sleep: (5, 5), ..USUAL } },
    FleetRow { name: "N.tenants", cost: None, fleet: Fleet { groups: Groups::Tenants(3), ..USUAL } },
    FleetRow { name: "N.limit", cost: None, fleet: Fleet { limit: Some(64), ..USUAL } },
    FleetRow { name: "N.idle.4", cost: None, fleet: Fleet { nodes: 4, load: Load::Idle, ..USUAL } },
    FleetRow { name: "N.idle.48", cost: None, fleet: Fleet { nodes: 48, load: Load::Idle, ..USUAL } },
];

pub const BULK: [(&str, Bulk); 3] = [
    ("D1.drain", Bulk::Drain { tasks: 50_000 }),
    ("D1.batch", Bulk::Batch { tasks: 50_000 }),
    ("D1.single", Bulk::Single { tasks: 8_000, threads: 8 }),
];
