"""Texts written or generated for the estimate's tests. None is among the samples it is fitted to."""

import base64
import json
import random

rng = random.Random(7)
WORDS = ["alpha", "queue", "worker", "retry", "invoice", "north", "parser", "timeout"]

ENGLISH_AND_CODE = {
    "English": (
        "The ferry left an hour late, and by the time it reached the island the only shop had closed. We walked up "
        "the hill with our bags, found the key under a flowerpot, and made a supper of biscuits and tea. In the "
        "morning the fog lifted so quickly that the whole harbour seemed to have been built overnight. Nobody had "
        "told us that the water would be turned off on Tuesdays, or that the neighbour kept bees."
    ),
    "plain English": (
        "The shop opens at nine. I can go on my way to work, if you like. Do we need milk? We have no eggs, and the "
        "cat ate the last of the fish. Tom said he would be home by six, but I am not so sure. Let me know soon."
    ),
    "technical English": (
        "I traced the failure to the connection pool. When a request is cancelled while it waits for a slot, the "
        "semaphore is never released, so after roughly twenty cancellations every later query blocks forever.\n\n"
        "## What changed\n\n- `acquire()` now releases the slot in a `finally` block.\n- The default timeout is 30 "
        "seconds, and can be configured.\n- I added a regression test, which fails without the fix."
    ),
    "Python": '''def overdue_invoices(customers, today, grace_days=14):
    """Unpaid invoices past their grace period, oldest first."""
    found = []
    for customer in customers:
        if customer.status == "closed":
            continue
        for invoice in customer.invoices:
            age = (today - invoice.due_date).days
            if not invoice.paid and age > grace_days:
                found.append((age, customer.name, invoice.total))
    logger.info("found %d overdue invoices", len(found))
    return sorted(found, key=lambda row: -row[0])
''',
    "TypeScript": """export async function loadProfile(userId: string, signal?: AbortSignal): Promise<Profile | null> {
\tconst response = await fetch(`/api/users/${encodeURIComponent(userId)}`, { signal });
\tif (response.status === 404) {
\t\treturn null;
\t}
\tconst { displayName, roles = [] } = await response.json();
\treturn { id: userId, displayName, isAdmin: roles.some((role) => role.name === "admin") };
}
""",
    "Rust": """impl<T: Clone> Ring<T> {
    pub fn push(&mut self, value: T) -> Result<(), Full> {
        if self.len == self.slots.len() {
            return Err(Full { capacity: self.len });
        }
        let index = (self.head + self.len) % self.slots.len();
        self.slots[index] = Some(value);
        self.len += 1;
        Ok(())
    }
}
""",
}

OTHERS = {
    "Chinese": (
        "渡轮晚点了一个小时，等我们到岛上的时候，唯一的小店已经关门了。我们提着行李爬上山坡，在花盆底下找到了钥匙，"
        "晚饭只有饼干和茶。第二天早晨雾散得很快，整个港口仿佛是一夜之间建起来的。"
        "没有人告诉我们每逢星期二会停水，也没有人提起邻居养蜜蜂。"
    ),
    "technical Chinese": (
        "问题出在连接池。请求在等待时被取消，信号量就不会释放，所以大约二十次取消之后，后面的查询都会一直阻塞。"
        "我已经修改了释放逻辑，并且补充了一个回归测试，请你再运行一遍确认结果。"
    ),
    "traditional Chinese": (
        "渡輪晚了一個小時，等我們抵達島上的時候，唯一的小店已經關門了。我們提著行李爬上山坡，在花盆底下找到鑰匙，"
        "晚餐只有餅乾和茶。隔天早晨霧散得很快，整個港口彷彿是一夜之間蓋起來的。"
    ),
    "Japanese": (
        "フェリーは一時間遅れて出発し、島に着いたころには唯一の店も閉まっていた。荷物を抱えて坂を上り、"
        "植木鉢の下で鍵を見つけ、ビスケットと紅茶で夕食を済ませた。翌朝は霧があっという間に晴れて、"
        "港全体が一晩で造られたように見えた。火曜日に断水することは、誰も教えてくれなかった。"
    ),
    "Korean": (
        "배는 한 시간 늦게 출발했고, 섬에 도착했을 때는 하나뿐인 가게가 이미 문을 닫은 뒤였다. 우리는 짐을 들고 "
        "언덕을 올라가 화분 밑에서 열쇠를 찾았고, 과자와 차로 저녁을 때웠다. 아침에는 안개가 금방 걷혔다."
    ),
    "Russian": (
        "Паром отошёл с опозданием на час, и когда мы добрались до острова, единственный магазин уже закрылся. Мы "
        "поднялись с сумками на холм, нашли ключ под цветочным горшком и поужинали печеньем с чаем. Утром туман "
        "рассеялся так быстро, будто всю гавань построили за одну ночь."
    ),
    "Arabic": (
        "غادرت العبارة متأخرة ساعة كاملة، وعندما وصلنا إلى الجزيرة كان المتجر الوحيد قد أغلق أبوابه. صعدنا التل "
        "ونحن نحمل حقائبنا، ووجدنا المفتاح تحت أصيص الزهور، ثم تناولنا البسكويت والشاي."
    ),
    "Hindi": (
        "नाव एक घंटे देर से चली, और जब हम द्वीप पर पहुँचे तो वहाँ की इकलौती दुकान बंद हो चुकी थी। हम सामान लेकर "
        "पहाड़ी पर चढ़े, गमले के नीचे चाबी ढूँढी और बिस्कुट के साथ चाय पीकर सो गए।"
    ),
    "Thai": (
        "เรือออกช้าไปหนึ่งชั่วโมง พอเราไปถึงเกาะ ร้านค้าแห่งเดียวก็ปิดแล้ว เราแบกกระเป๋าเดินขึ้นเนิน "
        "เจอกุญแจอยู่ใต้กระถางดอกไม้ แล้วกินขนมปังกรอบกับน้ำชาเป็นมื้อเย็น"
    ),
    "German": (
        "Die Fähre legte eine Stunde zu spät ab, und als wir die Insel erreichten, hatte der einzige Laden schon "
        "geschlossen. Wir schleppten unser Gepäck den Hügel hinauf und fanden den Schlüssel unter einem Blumentopf."
    ),
    "French": (
        "Le bateau est parti avec une heure de retard et, à notre arrivée sur l'île, l'unique épicerie était déjà "
        "fermée. Nous avons gravi la colline avec nos sacs, trouvé la clé sous un pot de fleurs et dîné de biscuits."
    ),
    "Polish": (
        "Prom odpłynął z godzinnym opóźnieniem, a kiedy dotarliśmy na wyspę, jedyny sklep był już zamknięty. "
        "Weszliśmy z torbami na wzgórze, znaleźliśmy klucz pod doniczką i zjedliśmy na kolację herbatniki."
    ),
    "JSON": json.dumps(
        [{"sku": rng.choice(WORDS), "stock": rng.randrange(5000), "tags": WORDS[:2]} for _ in range(40)]
    ),
    "indented JSON": json.dumps(
        {word: {"enabled": True, "limits": [1, 250], "owner": None} for word in WORDS}, indent=2
    ),
    "base64": base64.b64encode(rng.randbytes(3000)).decode(),
    "hex": "\n".join(rng.randbytes(32).hex() for _ in range(30)),
    "numbers": "\n".join(f"{row},{rng.random():.5f},{rng.randrange(10**7)}" for row in range(100)),
    "paths": "\n".join("src/{}/{}_{}.py".format(*rng.sample(WORDS, 3)) for _ in range(50)),
    "emoji": "".join(chr(rng.randrange(0x1F330, 0x1F640)) for _ in range(200)),
    "joined emoji": "👨‍👩‍👧‍👦 🏳️‍🌈 👋🏿 🇧🇷 ☀️ ✔️ 🧑‍🚀 " * 10,
    "whitespace": "".join(word + " " * 70 + "\n" * 20 + "\t" * 12 for word in WORDS),
    "ANSI": "".join(f"\x1b[32mPASS\x1b[0m \x1b[2m{word}\x1b[22m\n" for word in WORDS * 4),
    "box drawing": "".join(f"├{'─' * 14}┼{'─' * 8}┤\n│ {word:12} │ {len(word):6} │\n" for word in WORDS),
    "rule": "=" * 20_000,
    "control characters": "\0\1\2\3\x7f" * 100,
}
