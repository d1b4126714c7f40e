"""The console in a browser, used as a person would: by roles and labels."""

PREFIX = "/agents"
ADMIN = "key-of-the-admin-for-tests"
APPROVER = "key-of-the-approver-for-tests"
FINANCE = "key-of-the-treasurer-for-tests"
VISITOR = "key-of-the-visitor-for-tests"


def expect(subject):
    # Here, so that the tests can be collected without the extra `browser`.
    from playwright.sync_api import expect

    return expect(subject)


class Console:
    def __init__(self, page, server):
        self.page = page
        self.url = f"{server.url}{PREFIX}/console"
        self.trespasses = []
        page.on("request", lambda sent: sent.url.startswith(server.url + PREFIX) or self._note(sent.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and self._note(line.text))

    def _note(self, trespass):
        self.trespasses.append(trespass)

    def open(self, place="chat", key=ADMIN):
        self.page.goto(f"{self.url}#/{place}")
        self.sign_in(key)
        self.page.get_by_role("navigation", name="Views").wait_for()
        return self.page

    def sign_in(self, key):
        self.page.get_by_label("API key or token").fill(key)
        self.click("Sign in")

    def go(self, view):
        self.page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.button(name).click()

    def say(self, text):
        self.page.get_by_label("Message").fill(text)
        self.page.get_by_label("Message").press("Enter")

    def begin(self, text, agent="support"):
        self.page.get_by_role("combobox").select_option(label=agent)
        self.say(text)
        self.page.wait_for_url(lambda url: url.count("/", url.index("#")) == 2)

    @property
    def thread(self):
        return self.page.url.rpartition("/")[2]

    @property
    def answers(self):
        return self.page.get_by_role("article", name="Agent")

    @property
    def alert(self):
        return self.page.get_by_role("alert")

    @property
    def steps(self):
        return self.page.get_by_role("list", name="Steps").get_by_role("button")
