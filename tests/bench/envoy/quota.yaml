- name: envoy.filters.http.rate_limit_quota
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaFilterConfig
    domain: bench
    rlqs_server: {envoy_grpc: {cluster_name: limiter}}
    bucket_matchers:
      matcher_list:
        matchers:
          # The same guard on values as in the shipped config, since it is part of the cost.
          - predicate:
              single_predicate:
                input: &user
                  name: user
                  typed_config:
                    "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                    header_name: x-user-id
                value_match: {safe_regex: {google_re2: {}, regex: "[!-~]{1,64}"}}
            on_match:
              action:
                name: user
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaBucketSettings
                  reporting_interval: 5s
                  bucket_id_builder: {bucket_id_builder: {user: {custom_value: *user}}}
