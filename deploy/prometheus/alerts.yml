# Every replica reports the same gauges, so they are taken with max. Counters are added up.
groups:
  - name: idum
    rules:
      - alert: IdumDrifted
        expr: max(idum_drift_status) == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Users have changed in ways that affect the model's predictions, or offers have lost their effect.
          action: Look at /drift. Fix the feed if one feature jumped; else retrain on a recent log.

      - alert: IdumOutOfDistribution
        expr: >
          sum(rate(idum_scored_users_total{population="ood"}[5m])) / sum(rate(idum_scored_users_total[5m])) > 0.2
          and sum(increase(idum_scored_users_total[5m])) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of users are unlike any that the model learnt from.
          action: Check the features that moved most for a change of unit, a new category or nulls.

      - alert: IdumCampaignPausedItself
        expr: max by (campaign) (idum_campaign_self_paused) == 1
        labels: {severity: critical}
        annotations:
          summary: Campaign {{ $labels.campaign }} stopped itself, for a broken feed, for harm or for loss.
          action: Read its `paused_because`. Fix the feed or the offer, or retrain and move it; then run `idum campaign resume`.

      - alert: IdumCampaignEffectLost
        expr: max by (campaign) (idum_campaign_effect_status) > 0
        labels: {severity: warning}
        annotations:
          summary: The offers of campaign {{ $labels.campaign }} do harm, lose money, or bring under half of what was predicted.
          action: Run `idum drift` and `idum campaign readout`. Check that the offers reach users, then run `idum retrain`.

      - alert: IdumEffectLost
        expr: max(idum_effect_status) > 0 unless max(idum_campaign_effect_status) > 0
        labels: {severity: warning}
        annotations:
          summary: Recent campaigns together show that offers have lost their effect, though none shows it alone.
          action: Run `idum drift`. Check that the offers reach users, then run `idum retrain`.

      - alert: IdumCampaignOffPace
        expr: >
          max by (campaign) (abs(idum_campaign_spent - idum_campaign_on_pace) / idum_campaign_budget) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Campaign {{ $labels.campaign }} is a fifth of its budget away from an even pace.
          action: Check its audience. If it is behind, too few users may be worth an offer.

      - alert: IdumCampaignOverspent
        expr: max by (campaign) (delta(idum_campaign_overspent[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Campaign {{ $labels.campaign }} has paid more than its budget, for conversions reported late.
          action: Lengthen its outcome_window, and report 0 for a user only once their offer has expired.

      - alert: IdumCouponsRefused
        expr: max by (campaign) (delta(idum_campaign_refused[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Checkout is being refused valid coupons of campaign {{ $labels.campaign }}, for want of money.
          action: Raise its budget, or the limit that its status shows to be used up.

      - alert: IdumErrors
        expr: sum(rate(idum_requests_total{status=~"5.."}[5m])) / sum(rate(idum_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail.
          action: Check the database (a 503), then the service's log (a 500).

      - alert: IdumCacheBypassed
        expr: sum(rate(idum_cache_lookups_total{result="bypassed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis does not answer, so every lookup reads the database.
          action: Restart Redis. It holds nothing that must be kept.

      - alert: IdumDown
        expr: up{job="idum"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          action: Check that it runs, and that Prometheus has its IDUM_METRICS_KEY.
