//! The QuickJS runtime. It handles one message, empties its job queue, and says so.

mod meter;
mod modules;
mod natives;
mod outbox;

use std::{rc::Rc, sync::Arc, thread};

use rquickjs::{Coerced, Context, Ctx, Function, Module, Runtime, Value};

pub(super) use self::meter::Halt;
use self::{
    meter::{Heap, Meter},
    modules::Modules,
    outbox::Outbox,
};
use super::wire::{Boot, Budget, FromGuest, Sources, Thrown};

/// QuickJS checks its own use of the stack, but not that of the native code which it calls.
pub(super) fn thread(budget: Budget) -> thread::Builder {
    thread::Builder::new().name("harness-script".to_owned()).stack_size(budget.stack + (1 << 20))
}

/// Runs until the lines end, the script overruns, or `halt` is set.
pub(super) fn run(
    mut lines: impl Iterator<Item = String>,
    send: impl Fn(String) + 'static,
    halt: Arc<Halt>,
) {
    let Some(Ok(boot)) = lines.next().map(|line| serde_json::from_str::<Boot<Sources>>(&line))
    else {
        return;
    };
    let (meter, outbox) = (Rc::new(Meter::new(boot.budget, halt)), Rc::new(Outbox::new(send)));
    let fatal = |error: Thrown| {
        outbox.push(&FromGuest::Fatal { overrun: meter.overrun(), error });
        outbox.flush();
    };
    match context(boot, &meter, &outbox) {
        Ok(context) => {
            context.with(|ctx| serve(&ctx, lines, &meter, &outbox).unwrap_or_else(fatal))
        }
        Err(error) => fatal(Thrown::new(error.to_string())),
    }
}

fn context(
    boot: Boot<Sources>,
    meter: &Rc<Meter>,
    outbox: &Rc<Outbox>,
) -> rquickjs::Result<Context> {
    let runtime = Runtime::new_with_alloc(Heap(Rc::clone(meter)))?;
    runtime.set_max_stack_size(boot.budget.stack);
    let modules = Modules(Rc::new(boot.sources));
    runtime.set_loader(modules.clone(), modules);
    let (outbox, heart) = (Rc::clone(outbox), Rc::clone(outbox));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |_, promise, reason, is_handled| {
            outbox.note_rejection(&promise, (!is_handled).then(|| describe(&reason)));
        },
    )));
    Context::full(&runtime).inspect(|context| Rc::clone(meter).watch(context, move || heart.beat()))
}

fn serve(
    ctx: &Ctx<'_>,
    lines: impl Iterator<Item = String>,
    meter: &Rc<Meter>,
    outbox: &Rc<Outbox>,
) -> Result<(), Thrown> {
    let receive = boot(ctx, meter, outbox).map_err(|error| caught(ctx, &error))?;
    outbox.idle();
    for line in lines.take_while(|_| !meter.is_halted()) {
        meter.begin_slice();
        let received = ctx.json_parse(line).and_then(|message| receive.call::<_, ()>((message,)));
        received.map_err(|error| caught(ctx, &error))?;
        while let Err(job) = ctx.drain_jobs() {
            let thrown = job.into_value(ctx).map(|it| describe(&it)).unwrap_or_default();
            match meter.overrun() {
                Some(_) => return Err(thrown),
                None => outbox.report_uncaught(&thrown),
            }
        }
        if meter.overrun().is_some() {
            return Err(Thrown { stack: outbox.last_stack(), ..Thrown::default() });
        }
        outbox.idle();
    }
    Ok(())
}

fn boot<'js>(
    ctx: &Ctx<'js>,
    meter: &Rc<Meter>,
    outbox: &Rc<Outbox>,
) -> rquickjs::Result<Function<'js>> {
    // `js/native.js` takes it out of sight again.
    ctx.globals().set("native", natives::all(ctx, meter, outbox)?)?;
    let main = Module::declare(ctx.clone(), "harness:main.js", include_str!("../js/main.js"))?;
    let (main, evaluated) = main.eval()?;
    evaluated.finish::<()>()?;
    main.get("receive")
}

fn caught(ctx: &Ctx<'_>, error: &rquickjs::Error) -> Thrown {
    if error.is_exception() { describe(&ctx.catch()) } else { Thrown::new(error.to_string()) }
}

fn describe(thrown: &Value<'_>) -> Thrown {
    // Either can run the script's own code, and so throw in turn.
    let or_nothing = |text: rquickjs::Result<String>| {
        text.unwrap_or_else(|_| {
            thrown.ctx().catch();
            String::new()
        })
    };
    let stack = thrown.as_object().map(|it| or_nothing(it.get("stack"))).unwrap_or_default();
    Thrown { message: or_nothing(thrown.get().map(|Coerced(text)| text)), stack, public: false }
}
