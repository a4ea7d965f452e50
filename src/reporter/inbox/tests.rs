use std::sync::mpsc;
use std::thread::scope;

use super::*;

const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_millis(20);

fn opened(limit: Duration) -> Inbox {
    let inbox = Inbox::new(limit, || false);
    inbox.open();
    inbox
}

fn served(inbox: &Inbox) -> Vec<Request> {
    let mut requests = Vec::new();
    inbox.serve_all(|request| requests.push(request));
    requests
}

fn wait_for_ticket(tickets: &Tickets) {
    assert!(wait::until(LONG, || tickets.waiting().is_some()));
}

#[test]
fn incidents_come_before_an_abort_and_dumps_are_merged() {
    let inbox = opened(LONG);
    inbox.request_dump();
    inbox.request_dump_then_terminate(libc::SIGTERM);
    scope(|scope| {
        scope.spawn(|| inbox.report_abort());
        scope.spawn(|| inbox.report(Incident::Breakpoint));
        wait_for_ticket(&inbox.aborts);
        wait_for_ticket(&inbox.fatal);
        let dump = Request::Dump {
            then_die_of: Some(libc::SIGTERM),
        };
        assert_eq!(
            served(&inbox),
            [Request::Fatal(Incident::Breakpoint), Request::Abort, dump]
        );
    });
    assert_eq!(served(&inbox), []);
}

#[test]
fn what_is_removed_during_a_report_is_not_destroyed_before_its_end() {
    let (inbox, (sender, removed)) = (opened(LONG), mpsc::channel());
    scope(|scope| {
        inbox.reporting(|| {
            let destroyer = scope.spawn(|| inbox.between_reports(|| sender.send(())));
            removed.recv().unwrap();
            assert!(!wait::until(SHORT, || destroyer.is_finished()));
        });
    });
}

#[test]
fn a_stuck_thread_is_given_up_on_once_and_waited_for_again_after_a_sign_of_life() {
    let inbox = opened(SHORT);
    let looks = || {
        let mut looks = 0;
        inbox.wait_for_thread(|| {
            looks += 1;
            false
        });
        looks
    };
    inbox.report(Incident::Abort);
    assert_eq!(looks(), 2);
    inbox.made_progress();
    assert!(looks() > 2);
}

#[test]
fn a_thread_that_a_debugger_holds_is_not_stuck() {
    let inbox = Inbox::new(Duration::from_millis(1), || true);
    inbox.open();
    scope(|scope| {
        let waiter = scope.spawn(|| inbox.report_abort());
        wait_for_ticket(&inbox.aborts);
        assert!(!wait::until(SHORT, || waiter.is_finished()));
        served(&inbox);
    });
}

#[test]
fn the_thread_does_not_wait_for_itself_and_leaves_nobody_waiting_when_it_dies() {
    let inbox = opened(LONG);
    scope(|scope| {
        scope.spawn(|| inbox.report(Incident::Abort));
        wait_for_ticket(&inbox.fatal);
        let dies = || {
            inbox.report_abort();
            panic!();
        };
        let inbox = &inbox;
        assert!(scope.spawn(move || inbox.attend(dies)).join().is_err());
    });
    assert!(!inbox.is_open());
}
