OLD = """#define ANSWER 42
#if 0
int f() { log("a line for the log, and no error"); if (a) throw Error("the first message"); }
#endif
"""
NEW = """#define ANSWER 42
#if 0
// throw Error("this one is only a comment");
int f() {
    log("another line for the log");
    RETURN_ERROR_IF(stride != 1, NOT_SUPPORTED,
                    "statistics must be packed; "
                    "pass a stride of 1");
    throw Error("the first message");
}
#endif
"""


def test_new_refusals_in_the_headers_that_were_read(project, upstream):
    upstream.release("v2.0", {"lib.h": OLD})
    upstream.release("v2.1", {"lib.h": NEW, "unread.h": '#error "nothing includes this"\n'})
    project.with_library(upstream, tag="v2.0")
    asked = "bump", "lib", "--require", "build", "--dry-run"
    [change] = project.run(*asked, "--json").json["changes"]
    assert change["new_messages"] == ["lib.h: statistics must be packed; pass a stride of 1"]
    assert "statistics must be packed" in project.run(*asked).out
