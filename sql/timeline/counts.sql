-- For each replica and health, how many episodes pass a filter, and pass it but for its health.
SELECT replica, health, trouble, count(*) FILTER (WHERE {is_chosen}) AS chosen,
       count(*) FILTER (WHERE {is_chosen} AND {has_health}) AS matching, now() AS now
FROM ({judged}) AS e
GROUP BY replica, health, trouble
