-- CreateTable
CREATE TABLE "ProjectionVersion" (
    "version" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT
);
