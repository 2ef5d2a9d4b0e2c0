-- CreateTable
CREATE TABLE "ProjectionVersion" (
    "version" INTEGER NOT NULL,

    CONSTRAINT "ProjectionVersion_pkey" PRIMARY KEY ("version")
);

-- A host that was running during an upgrade must not write projections of its older version, nor keep its lease.
CREATE FUNCTION "check_projection_version"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF EXISTS (SELECT 1 FROM "ProjectionVersion" WHERE "version"::text IS DISTINCT FROM current_setting('xmesh.projection_version', true)) THEN RAISE EXCEPTION 'a newer xmesh has upgraded the blotter: upgrade this host and restart it'; END IF; RETURN NULL; END $$;
CREATE TRIGGER "Event_projection_version" BEFORE INSERT ON "Event" FOR EACH STATEMENT EXECUTE FUNCTION "check_projection_version"();
CREATE TRIGGER "Lease_projection_version" BEFORE INSERT ON "Lease" FOR EACH STATEMENT EXECUTE FUNCTION "check_projection_version"();
