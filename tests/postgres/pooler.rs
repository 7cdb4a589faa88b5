//! Behind PgBouncer in transaction mode.

use crate::postgres::PgBouncer;
use crate::*;

#[test]
fn nodes_create_publish_and_follow_through_a_pooler() {
    let pooler = PgBouncer::start(shared_server().port);
    let url = format!("{}?schema=pooled", pooler.url());
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let news = channel(&url);
                let mut events = news.events(0).unwrap();
                (0..10).for_each(|_| _ = publish(&news, "hello"));
                assert_reads(&mut events, &["hello"; 60]);
            });
        }
    });
    let mut events = channel(&url).events(60).unwrap();
    shared_server().connect().run(r#"SELECT pooled.publish('news', '"from SQL"')"#);
    assert_reads(&mut events, &["from SQL"]);
}

#[test]
fn a_poolers_refusal_is_not_taken_for_an_outage() {
    let pooler = PgBouncer::start(shared_server().port);
    assert_fault(open(&format!("{}?dbname=other", pooler.url())), StoreFault::Unusable, "no such database");
}
