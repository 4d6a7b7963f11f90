//! No attachment blocks a session: the model gets a note, and the user is told.

use harness_agent::{
    Compaction, EventKind, OmissionReason, model::ModelRoute, testing::ScriptedModel,
};

use super::*;

fn omitted(reply: &Reply) -> Vec<(OmissionReason, Vec<&str>)> {
    let all = reply.omissions.iter();
    all.map(|it| (it.reason, it.attachments.iter().filter_map(Attachment::name).collect()))
        .collect()
}

#[tokio::test]
async fn a_refused_image_of_a_tool_becomes_a_note_for_good() {
    let scripts = [calls(&["camera"]), refusal(), done(), done()];
    let agent = scripted(scripts).plugin(camera(image("bad"))).start().await.unwrap();
    let mut turn = agent.start(TestAgent::request("go").attach(image("good"))).await.unwrap();
    let events = read_to_end(&mut turn).await;
    let reply = turn.finish().await.unwrap();

    assert_eq!(omitted(&reply), [(OmissionReason::Refused, vec!["bad"])]);
    assert_eq!(
        reply.omissions[0].message,
        "test/scripted was not shown the image \"bad\", because the provider refused the request. \
         It said: Could not process it."
    );
    let told = EventKind::AttachmentsOmitted(reply.omissions[0].clone());
    assert!(events.iter().any(|event| event.kind == told));
    assert!(agent.model().last_message().contains("[Left out here: the image \"bad\""));

    assert_eq!(agent.say("more").await.unwrap().omissions, []);
    assert_eq!(all_seen(&agent), ["good", "good bad", "good", "good"]);
    check_requests(&agent).await;
}

#[tokio::test]
async fn new_pdfs_go_first_then_new_images_and_then_the_old() {
    let agent = scripted([done(), refusal(), refusal(), refusal(), done()]).start().await.unwrap();
    show(&agent, image("old")).await;
    let request = TestAgent::request("go").attach(image("new")).attach(pdf("paper"));
    assert_eq!(agent.ask(request).await.unwrap().omissions.len(), 3);
    assert_eq!(all_seen(&agent), ["old", "old new paper", "old new", "old", ""]);
}

#[tokio::test]
async fn a_refusal_that_was_about_something_else_costs_no_attachment() {
    let agent = scripted([done(), refusal(), refusal(), done()]).start().await.unwrap();
    show(&agent, image("kept")).await;
    assert_eq!(agent.say("Refused.").await.map_err(code_of), Err("PROVIDER_ERROR"));
    agent.say("Again.").await.unwrap();
    assert_eq!(all_seen(&agent), ["kept", "kept", "", "kept"]);
    check_requests(&agent).await;
}

#[tokio::test]
async fn a_fault_of_the_server_counts_if_it_names_images_or_has_cost_a_turn() {
    let blind = ModelError::new(ModelErrorKind::Unavailable, "500: image input is not supported");
    let agent = scripted([Script::error(blind), done()]).start().await.unwrap();
    assert_eq!(omitted(&show(&agent, image("a")).await), [(OmissionReason::Refused, vec!["a"])]);

    agent.model().push([Script::error(outage()), Script::error(outage()), done()]);
    agent.ask(TestAgent::request("go").attach(image("b"))).await.unwrap_err();
    assert_eq!(omitted(&agent.say("again").await.unwrap()), [(OmissionReason::Refused, vec!["b"])]);
}

#[tokio::test]
async fn a_model_that_takes_none_is_sent_none_and_another_still_sees_them() {
    let blind = ScriptedModel::new([done(), done(), done()]);
    let route = ModelRoute::new("local", "blind", blind.clone()).text_only();
    let id = route.id().clone();
    let agent = scripted([done()]).plugin(route).start().await.unwrap();
    let ask = async |request: harness_agent::TurnRequest| {
        agent.ask(request.route(id.clone())).await.unwrap()
    };

    let first = ask(TestAgent::request("Look.").attach(image("a"))).await;
    assert_eq!(omitted(&first), [(OmissionReason::TextOnly, vec!["a"])]);
    assert_eq!(
        blind.last_message(),
        "Look.\n[Left out here: the image \"a\", because this model reads only text. If it matters, \
         say that you cannot see it.]"
    );
    assert_eq!(ask(TestAgent::request("More.")).await.omissions, []);
    // The user has sent it anew, and so is told anew.
    assert_eq!(
        ask(TestAgent::request("Again.").attach(image("a"))).await.omissions,
        first.omissions
    );
    let sent = blind.requests().into_iter().flat_map(|request| request.messages);
    assert_eq!(sent.map(|it| it.attachments().len()).sum::<usize>(), 0);

    agent.say("And you?").await.unwrap();
    assert_eq!(seen(&agent), "a a");
}

#[tokio::test]
async fn the_oldest_make_room_in_one_go_and_the_newest_message_stays_whole() {
    let agent = scripted(vec![done(); 24]).start().await.unwrap();
    let mut told = Vec::new();
    for number in 1..=22 {
        let reply = show(&agent, image(&number.to_string())).await;
        told.extend(reply.omissions.iter().map(|it| (number, it.reason, it.attachments.len())));
    }
    assert_eq!(told, [(21, OmissionReason::NoRoom, 11)]);
    assert_eq!(seen(&agent), "12 13 14 15 16 17 18 19 20 21 22");

    let many = (0..15).fold(TestAgent::request("All."), |it, _| it.attach(image("22")));
    agent.ask(many).await.unwrap();
    assert_eq!(seen(&agent), ["22"; 15].join(" "));
    check_requests(&agent).await;
}

#[tokio::test]
async fn fewer_tokens_after_an_omission_are_no_sign_of_a_shortened_request() {
    let scripts = [done().usage(3000, 1), refusal(), done().usage(300, 1)];
    let agent = scripted(scripts).start().await.unwrap();
    show(&agent, image("a")).await;
    assert_eq!(agent.say("more").await.unwrap().omissions.len(), 1);
}

#[tokio::test]
async fn a_result_that_would_fill_the_window_is_not_summarised_away_unseen() {
    let model = ScriptedModel::new([calls(&["camera"]), done()]);
    let route = ModelRoute::new("small", "small", model.clone()).with_context_window(8000);
    let request = TestAgent::request("Read it.").route(route.id().clone());
    let book = pdf(&"<</Type/Page>>".repeat(4)).with_name("book");
    let agent = scripted([]).plugin(route).plugin(camera(book)).plugin(Compaction::default());
    let reply = agent.start().await.unwrap().ask(request).await.unwrap();
    assert_eq!(omitted(&reply), [(OmissionReason::NoRoom, vec!["book"])]);
    assert!(model.last_message().contains("no more room"));
}

#[tokio::test]
async fn a_fallback_that_refuses_images_answers_without_them() {
    let down = ScriptedModel::new([Script::error(outage())]);
    let spare = harness_agent::model::RouteId::new("test", "scripted");
    let main = ModelRoute::new("own", "down", down).with_fallback([spare]);
    let request = TestAgent::request("Look.").attach(image("a")).route(main.id().clone());
    let agent = scripted([refusal(), done()]).plugin(main).plugin(harness_agent::Retry::default());
    let agent = agent.start().await.unwrap();

    let reply = agent.ask(request).await.unwrap();
    assert_eq!(omitted(&reply), [(OmissionReason::Refused, vec!["a"])]);
    assert_eq!(all_seen(&agent), ["a", ""]);
}
