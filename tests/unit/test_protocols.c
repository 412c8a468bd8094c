/* What OpenTelemetry's specification and Pyroscope's validation ask of the agent. */
#include "stream.h"

#include "agent/endpoint.h"
#include "agent/parcel.h"

static void test_a_timeout_of_zero_is_no_limit(void **state)
{
    (void)state;
    setenv("OTEL_EXPORTER_OTLP_PROFILES_TIMEOUT", "0", true);
    AUTO(endpoint) struct endpoint *endpoint = NULL;
    assert_null(endpoint_open(&(struct agent_options){.otlp_url = "http://127.0.0.1"}, &endpoint));
    assert_int_equal(endpoint->http.timeout_ns, INT32_MAX * NS_PER_MS);
}

static void test_a_refusal_is_quoted_from_a_status_or_from_plain_text(void **state)
{
    (void)state;
    const char *bodies[] = {"\x08\x03\x12\x08too long", "\x12\x08too long", "too long"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        const uint8_t *at = (const uint8_t *)bodies[i];
        struct cursor body = {.at = at, .end = at + strlen(bodies[i])};
        struct cursor message = otlp_protocol.read_response(false, body).message;
        assert_int_equal(message.end - message.at, strlen("too long"));
        assert_string_equal((const char *)message.at, "too long");
    }
}

static void test_pyroscope_gets_no_label_that_it_would_refuse(void **state)
{
    (void)state;
    AUTO(stream) struct stream *stream = stream_new(NULL);
    stream_samples(stream, "main:1", 1);
    stream_finish(stream);
    struct service service = {.key = "shop", .has_run = true};
    assert_true(pairs_parse(&service.resource, "service.name=shop,service_name=a,__name__=b,"
                                               "2fa=c,pyroscope.spy=d,host.name=e"));
    arrput(service.tallies, 0);
    struct batch batch = {.profile = stream->profile};
    shputs(batch.services, service);

    AUTO(array) uint8_t **files = pyroscope_protocol.encode(&batch, true);
    AUTO(array) uint8_t *file = files[0];
    struct parcel parcel;
    assert_true(parcel_unwrap(file, &parcel));
    assert_contains(parcel.query, "name=shop%7Bkey_service_name%3Da%2Ckey___name__%3Db%2Ckey_2fa%3D"
                                  "c%2Ckey_pyroscope_spy%3Dd%2Chost_name%3De%7D&");
    shfree(batch.services);
    arrfree(service.tallies);
    pairs_cleanup(&service.resource);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_timeout_of_zero_is_no_limit),
        cmocka_unit_test(test_a_refusal_is_quoted_from_a_status_or_from_plain_text),
        cmocka_unit_test(test_pyroscope_gets_no_label_that_it_would_refuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
