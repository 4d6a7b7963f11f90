//! The kernel alone, swapping a service under its dependent: `cargo run --example kernel_swap`

use std::sync::Arc;

use harness_core::{BoxError, Kernel, Plugin, ServiceKey, plugin};

trait Greeter: Send + Sync {
    fn greet(&self, name: &str) -> String;
}

const GREETER: ServiceKey<dyn Greeter> = ServiceKey::new("greeter");

struct Phrase(&'static str);

impl Greeter for Phrase {
    fn greet(&self, name: &str) -> String {
        format!("{}, {name}!", self.0)
    }
}

fn greeter(language: &'static str, phrase: &'static str) -> impl Plugin {
    plugin(language, move |ctx| async move {
        ctx.provide(&GREETER, Arc::new(Phrase(phrase)))?;
        ctx.on_unload("farewell", move || async move {
            println!("{language} unloaded");
            Ok(())
        })?;
        Ok(())
    })
}

fn reception() -> impl Plugin {
    plugin("reception", |ctx| async move {
        println!("{}", ctx.require(&GREETER)?.greet("Ada"));
        Ok(())
    })
    .requiring(&GREETER)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let kernel = Kernel::new();

    // The dependent comes first, and waits.
    let reception = kernel.mount(reception())?;
    print!("{}", kernel.inspect());
    let provider = kernel.mount(greeter("english", "Hello"))?;
    reception.ready().await?;

    // A broken candidate is undone, and nobody else notices.
    let broken = plugin("latin", |_| async { Err("no dictionary".into()) });
    if let Err(error) = provider.replace(broken).await {
        println!("{error}");
    }

    // A good one takes over in one commit, and the dependent restarts against it.
    provider.replace(greeter("french", "Bonjour")).await?;
    kernel.settled().await;
    print!("{}", kernel.inspect());

    Ok(kernel.shutdown().await?)
}
