//! Services and realms.

use std::sync::Arc;

use harness_core::{Error, FiberState, Kernel, ServiceKey};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_service_can_be_a_trait_object() {
    trait Clock: Send + Sync {
        fn hour(&self) -> u8;
    }
    struct Noon;
    impl Clock for Noon {
        fn hour(&self) -> u8 {
            12
        }
    }
    let kernel = Kernel::new();
    kernel.provide(&ServiceKey::<dyn Clock>::new("clock"), Arc::new(Noon)).unwrap();

    let clock = kernel.lookup(&ServiceKey::<dyn Clock>::named("clock")).unwrap().unwrap();
    assert_eq!(clock.hour(), 12);
}

#[tokio::test(start_paused = true)]
async fn two_types_under_one_name_are_an_error() {
    const NUMBER: ServiceKey<u32> = ServiceKey::new("database");
    let kernel = Kernel::new();
    kernel.provide(&DATABASE, Arc::from("text")).unwrap();

    assert_eq!(kernel.lookup(&NUMBER).unwrap_err().code(), "SERVICE_WRONG_TYPE");
    assert_eq!(kernel.provide(&NUMBER, Arc::new(1)).unwrap_err().code(), "ALREADY_REGISTERED");
    let user = plugin_with!("user", [], |ctx| { ctx.require(&NUMBER)? }).requiring(&NUMBER);
    let error = kernel.mount(user).unwrap().ready().await.unwrap_err();
    assert!(error.to_string().contains("is a `str`, not a `u32`"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_second_provider_fails_and_leaves_the_first_alone() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let first = active(&kernel, database("first", &log)).await;

    let error = kernel.mount(database("second", &log)).unwrap().ready().await.unwrap_err();

    assert!(error.to_string().contains("already registered by plugin `first`"), "{error}");
    assert_eq!(first.state(), FiberState::Active);
    assert_eq!(service(&kernel, &DATABASE).unwrap(), "first");
    assert_eq!(log.take(), ["+first", "+second", "-second"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_providers_that_load_together_the_later_fails_whole() {
    let (kernel, log, gate) = (Kernel::new(), Log::default(), Latch::new());
    let slow = plugin_with!("slow", [gate], |ctx| {
        ctx.provide(&CACHE, Arc::from("slow"))?;
        publish(&ctx, "slow")?;
        gate.wait().await;
    });
    let slow = kernel.mount(slow).unwrap();
    assert!(is_stuck(slow.ready()).await);
    active(&kernel, publisher("quick", &log)).await;

    gate.set(());

    assert_eq!(slow.ready().await.unwrap_err().code(), "LOAD_FAILED");
    assert_eq!(published(&kernel), ["quick"; 3]);
    assert_eq!(service(&kernel, &CACHE), None);
}

#[tokio::test(start_paused = true)]
async fn isolated_keys_resolve_in_a_fresh_realm_and_the_rest_are_shared() {
    let (kernel, log) = (Kernel::new(), Log::default());
    active(&kernel, database("outer", &log)).await;
    let realm = kernel.isolate([DATABASE.name()]);
    let user = realm.mount(cache(&log)).unwrap();
    assert_eq!(user.ready().await.unwrap_err().code(), "SERVICE_MISSING");

    active(&realm, database("inner", &log)).await;
    user.ready().await.unwrap();

    assert_eq!(log.take(), ["+outer", "+inner", "+cache(inner)"]);
    assert_eq!(service(&kernel, &DATABASE).unwrap(), "outer");
    assert_eq!(service(&kernel, &CACHE).unwrap(), "cache");
    assert_eq!(service(&realm.isolate([DATABASE.name()]), &DATABASE), None);
    assert_eq!(service(&realm.isolate([CACHE.name()]), &DATABASE).unwrap(), "inner");
}

#[tokio::test(start_paused = true)]
async fn require_refuses_an_undeclared_key_that_lookup_finds() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "user").await;
    assert_eq!(service(&ctx, &DATABASE), None);

    kernel.provide(&DATABASE, Arc::from("main")).unwrap();

    assert!(matches!(ctx.require(&DATABASE), Err(Error::Undeclared { .. })));
    assert_eq!(service(&ctx, &DATABASE).unwrap(), "main");
    assert_eq!(fiber.state(), FiberState::Active);
}

#[tokio::test(start_paused = true)]
async fn a_service_provided_while_loading_is_visible_to_its_own_fiber_alone() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (context, gate) = (Latch::new(), Latch::new());
    let provider = plugin_with!("provider", [context, gate], |ctx| {
        ctx.provide(&DATABASE, Arc::from("early"))?;
        context.set(ctx);
        gate.wait().await;
    });
    kernel.mount(provider).unwrap();
    let ctx = context.wait().await;
    let user = kernel.mount(cache(&log)).unwrap();
    let (_, child) = host(&ctx, "child").await;

    assert_eq!(service(&ctx, &DATABASE).unwrap(), "early");
    assert_eq!(service(&child, &DATABASE), None);
    assert_eq!(service(&kernel, &DATABASE), None);
    assert_eq!(user.state(), FiberState::Pending);

    gate.set(());
    user.ready().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn two_kernels_share_nothing() {
    let (one, other) = (Kernel::new(), Kernel::new());
    publish(&one, "one").unwrap();
    publish(&other, "other").unwrap();
    assert_eq!(published(&one), ["one"; 3]);
    assert_eq!(published(&other), ["other"; 3]);
}
