/* The addresses that would be asked, as AWS documents them. Nothing connects. */
#include "discovery/store/address.h"
#include "discovery/store/endpoint.h"
#include "tests/unit/unit.h"

static const struct {
    enum aws_service service;
    const char *region, *url;
} endpoints[] = {{AWS_S3, "eu-west-1", "https://s3.eu-west-1.amazonaws.com/"},
                 {AWS_S3, "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/"},
                 {AWS_STS, "cn-northwest-1", "https://sts.cn-northwest-1.amazonaws.com.cn/"}};

START_TEST(endpoint_is_in_the_regions_partition)
{
    const struct profile empty = {0};
    struct endpoint endpoint;
    struct error error;
    clearenv();
    ck_assert(
        endpoint_find(&endpoint, endpoints[_i].service, &empty, endpoints[_i].region, &error));
    ck_assert_str_eq(endpoint.url, endpoints[_i].url);
}
END_TEST

/* A variable, its value, and the URL, which is empty if it is refused. */
static const char *const containers[][3] = {
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/x", "http://169.254.170.2/v2/x"},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "v2/x", ""},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://[::1]:80/x", "http://[::1]:80/x"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "https://a.invalid/x", "https://a.invalid/x"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1.invalid/x", ""},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://localhost:80@a.invalid/x", ""}};

START_TEST(container_url_is_local_or_encrypted)
{
    struct buffer url = {0};
    struct error error;
    clearenv();
    setenv(containers[_i][0], containers[_i][1], true);
    ck_assert_int_eq(aws_append_container_url(&url, &error), containers[_i][2][0] != 0);
    ck_assert_str_eq(buffer_string(&url), containers[_i][2]);
    buffer_deinit(&url);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, endpoint_is_in_the_regions_partition, 0, COUNT_OF(endpoints));
    tcase_add_loop_test(tests, container_url_is_local_or_encrypted, 0, COUNT_OF(containers));
}
