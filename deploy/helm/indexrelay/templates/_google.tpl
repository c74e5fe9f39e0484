{{/* Tells Google's client where the pod's token is and where to exchange it. It contains no secret. */}}
{{- define "indexrelay.googleCredentials" -}}
{{- $credentials := dict
      "type" "external_account"
      "audience" (print "//iam.googleapis.com/" .Values.google.workloadIdentityProvider)
      "subject_token_type" "urn:ietf:params:oauth:token-type:jwt"
      "token_url" "https://sts.googleapis.com/v1/token"
      "credential_source" (dict "file" "/var/run/google/token") }}
{{- with .Values.google.serviceAccount }}
{{- $_ := set $credentials "service_account_impersonation_url"
      (printf "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/%s:generateAccessToken" .) }}
{{- end }}
{{- toPrettyJson $credentials }}
{{- end }}

{{/* The audience is the one that a provider accepts by default, and no other service accepts it. */}}
{{- define "indexrelay.googleVolume" -}}
name: google
projected:
  sources:
    - serviceAccountToken:
        path: token
        audience: https://iam.googleapis.com/{{ .Values.google.workloadIdentityProvider }}
        expirationSeconds: 3600
    - configMap:
        name: {{ include "indexrelay.name" (dict "root" . "component" "google") }}
{{- end }}
