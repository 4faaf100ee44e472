"""What the people do, drawn from a seed and from what the chat offers at that moment."""

from tests.interleaving.history import APPROVERS, BYSTANDER, EVERYONE, GROUP, SLUGS
from tests.interleaving.scene import BUTTONS

GOING_ON = ("Continue", "Retry", "Skip", "Run anyway")


class Moves:
    """An action sends one message and does not wait. A story is a race that single actions would seldom add up to."""

    def __init__(self, scene, random):
        self.scene, self.random, self.pick = scene, random, random.choice
        self.slug, self.in_group = SLUGS[0], False

    async def play(self, stories):
        await self.scene.restart()
        for story in self.random.sample(stories, len(stories)):
            self.slug, self.in_group = self.pick(SLUGS), self.pick([False, False, True])
            await story(self)
            await self.at_random(self.random.randint(2, 6))
        await self.calm_down()

    async def at_random(self, count):
        actions = [self.approve, self.save, self.stop, self.edit, self.crash, self.remove, self.tap_an_old_button]
        actions += [self.set_gates, self.ask_how_things_stand, *[self.run, self.undo] * 2, *[self.answer] * 4]
        for action in self.random.choices(actions, k=count):
            await self.pause()
            await action(self.pick([*APPROVERS * 3, BYSTANDER]), self.pick([self.slug] * 3 + [*SLUGS]))

    async def pause(self):
        await self.scene.wait(self.pick(["answer", "answer", "step", 0, 0, self.moment(), self.moment()]))

    def moment(self):
        """From within one transaction of the bot's to most of a run."""
        return 0.003 * 80 ** self.random.random()

    # Actions

    async def approve(self, person, slug):
        self.scene.say("approve", person, self.chat(person), "yes", {"run", "approve"})

    async def run(self, person, slug):
        if not (self.pick([True, False]) and self.tap("run", person, slug, "Run now")):
            words = self.pick([f"/execute {slug}", f"run {slug}.md", "run it"])
            self.scene.say("run", person, self.chat(person), words, {"run", "approve"}, slug * (slug in words))

    async def save(self, person, slug):
        if not (self.pick([True, False]) and self.tap("save", person, slug, "Save for later")):
            self.scene.say("save", person, self.chat(person), f"/approve {slug}", {"approve"}, slug)

    async def stop(self, person, slug, *, by_name=False):
        slug = self.pick([slug, slug if by_name else ""])
        self.scene.say("stop", person, self.chat(person), f"/stop {slug}".strip(), {"stop"}, slug)

    async def undo(self, person, slug):
        slug = self.pick([slug, slug, ""])
        self.scene.say("undo", person, self.chat(person), f"/undo {slug}".strip(), {"undo"}, slug)

    async def edit(self, person, slug):
        self.scene.edit(slug)

    async def crash(self, person, slug):
        self.scene.note("crash")
        await self.scene.restart()

    async def remove(self, person, slug):
        """From the allow list, or only from the approvers. The bot reads them when it starts."""
        self.scene.note("remove")
        others = tuple(each for each in EVERYONE if each != person)
        await self.scene.restart(self.pick([others, EVERYONE]), tuple(each for each in APPROVERS if each != person))

    async def answer(self, person, slug):
        if asked := [each for each in self.scene.messages() if each.buttons and set(each.buttons) <= set(BUTTONS)]:
            label = self.pick([asked[0].buttons[0], self.pick(asked[0].buttons)])
            person = person if asked[0].chat == GROUP else asked[0].chat
            self.scene.tap("answer", person, asked[0], label)
            for partner in self.team(person)[1:] if self.pick([True, True, False]) else ():
                await self.scene.wait("answer")
                self.tap("answer", partner, slug, label)

    async def tap_an_old_button(self, person, slug):
        had = [(each, label) for each in self.scene.messages([person, GROUP]) for label in each.data]
        if gone := [(each, label) for each, label in had if label in BUTTONS and label not in each.buttons]:
            self.scene.tap("old button", person, *self.pick(gone[:8]))

    async def ask_how_things_stand(self, person, slug):
        self.scene.say("list", person, self.chat(person), "/plans")

    async def set_gates(self, person, slug):
        for kind in ("hold", "fail"):
            self.scene.host.gate(kind, self.pick([(), (), (1,), (3,)]))

    # Stories

    async def stop_a_working_run(self):
        person = await self.hold_a_run()
        await self.meddle()
        # A second approver may have started it from the card in their own chat.
        await self.stop(person, self.slug, by_name=self.in_group)
        await self.scene.wait("answer")
        await self.scene.wait(self.pick([0, 0.3]))
        self.scene.host.gate("hold", ())
        await self.scene.wait("rest")
        await self.go_on(self.team(person))

    async def crash_a_working_run(self):
        person = await self.hold_a_run()
        await self.meddle()
        await self.crash(person, self.slug)
        await self.pause()
        self.scene.host.gate("hold", ())
        await self.scene.wait("rest")
        await self.go_on(self.team(person))

    async def remove_whoever_started_the_run(self):
        person = await self.hold_a_run()
        await self.remove(person, self.slug)
        self.scene.host.gate("hold", ())
        await self.scene.wait("answer")
        await self.go_on(self.team(person))

    async def fail_and_undo(self):
        person = await self.hold_a_run()
        self.scene.host.gate("fail", (1, 3))
        self.scene.host.gate("hold", ())
        await self.scene.wait("rest")
        self.scene.host.gate("fail", ())
        await self.undo(person, self.slug)
        await self.scene.wait("rest")
        await self.answer(person, self.slug)

    async def finish_and_undo(self):
        person = await self.hold_a_run()
        self.scene.host.gate("hold", ())
        await self.scene.wait("rest")
        self.scene.say("undo", person, self.chat(person), f"/undo {self.slug}", {"undo"}, self.slug)
        await self.scene.wait("rest")
        await self.undo(person, self.slug)
        await self.scene.wait("answer")
        await self.answer(person, self.slug)

    async def approve_a_card_whose_file_has_changed(self):
        team = await self.show_a_new_card()
        await self.edit(team[0], self.slug)
        await self.start(team)

    async def remove_whoever_approved_first(self):
        first, second = self.random.sample(APPROVERS, 2)
        await self.show_a_new_card()
        self.tap("save", first, self.slug, "Save for later")
        await self.scene.wait("answer")
        await self.remove(first, self.slug)
        await self.start([first, second])

    async def run_alone_and_twice(self):
        person = (await self.show_a_new_card())[0]
        for _ in range(2):
            self.tap("run", person, self.slug, "Run now")
            await self.scene.wait("rest")

    async def run_and_stop_at_once(self):
        team = await self.show_a_new_card()
        await self.start(team)
        await self.scene.wait(self.pick([0, 0, self.moment()]))
        await self.stop(team[-1], self.slug)
        await self.scene.wait("rest")

    async def run_and_crash_at_once(self):
        team = await self.show_a_new_card()
        await self.start(team)
        await self.scene.wait(self.moment())
        await self.pick([self.crash, self.remove])(team[0], self.slug)
        await self.scene.wait("answer")
        await self.go_on(team)

    async def interrupt_going_on(self):
        """Between the two answers of a two-person host, or right after the last."""
        person = await self.hold_a_run()
        await self.crash(person, self.slug)
        self.scene.host.gate("hold", ())
        await self.scene.wait("rest")
        team, interruption = self.team(person), self.pick([self.stop, self.remove])
        await self.go_on(team[:1] if self.pick([True, False]) else team)
        await self.scene.wait(self.pick(["answer", self.moment()]))
        await interruption(team[0], self.slug)
        await self.go_on(team[1:])

    # What stories are made of

    async def calm_down(self):
        """The one place that waits for quiet on purpose: it lets a story begin the same way whatever came before."""
        scene, person = self.scene, APPROVERS[0]
        for kind in ("hold", "fail"):
            scene.host.gate(kind, ())
        if scene.lists != (EVERYONE, APPROVERS):
            await scene.restart()
        await scene.wait("quiet")
        for slug in SLUGS:  # a run may be waiting at a question
            scene.say("", person, person, f"/stop {slug}", {"stop"}, slug)
        await scene.wait("quiet")

    async def show_a_new_card(self):
        """Returns who must approve it."""
        await self.calm_down()
        self.scene.edit(self.slug, "")
        for person in APPROVERS[: 1 if self.in_group else 2]:
            self.scene.say("", person, self.chat(person), f"/show {self.slug}")
        await self.scene.wait("answer")
        return self.team(self.pick(APPROVERS))

    async def start(self, team):
        for person in team:
            await self.scene.wait("answer" if person != team[0] else 0)
            self.tap("run", person, self.slug, "Run now")

    async def hold_a_run(self):
        """Returns who started it. Whatever is done next meets a step at work, however slow the machine is."""
        team = await self.show_a_new_card()
        self.scene.host.gate("hold", self.pick([(1,), (1,), (3,)]))
        await self.start(team)
        await self.scene.wait("held")
        return team[-1]

    async def meddle(self):
        """None of this may end the run or change it."""
        for action in self.random.sample([self.approve, self.run, self.save, self.edit, self.undo], 5):
            await action(self.pick(APPROVERS), self.slug)
            await self.pause()

    async def go_on(self, team):
        for person in team:
            await self.scene.wait("answer" if person != team[0] else 0)
            for label in GOING_ON:
                if self.tap("answer", person, self.slug, label):
                    break

    def team(self, person):
        """Whose yes it takes, beginning with this person."""
        partner = next(each for each in APPROVERS if each != person)
        return [person, partner] if self.scene.history.two_person else [person]

    def chat(self, person):
        return GROUP if self.in_group else person

    def tap(self, action, person, slug, label):
        """Returns whether this person had such a button."""
        offers = [each for each in self.scene.messages([person, GROUP]) if label in each.buttons]
        if offer := next((each for each in offers if slug in each.text), None):
            self.scene.tap(action, person, offer, label)
        return bool(offer)


STORIES = (
    Moves.stop_a_working_run,
    Moves.crash_a_working_run,
    Moves.remove_whoever_started_the_run,
    Moves.fail_and_undo,
    Moves.finish_and_undo,
    Moves.approve_a_card_whose_file_has_changed,
    Moves.remove_whoever_approved_first,
    Moves.run_alone_and_twice,
    Moves.run_and_stop_at_once,
    Moves.run_and_crash_at_once,
    Moves.interrupt_going_on,
)
