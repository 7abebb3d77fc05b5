// Box2D: drops shapes, a chain and bullets into a bowl.
#include "../common/workload.h"
#include <Box2D/Box2D.h>

static float between(float low, float high) { return low + (high - low) * below(1000) / 1000; }

static b2Body *add_body(b2World &world, float x, float y) {
  b2BodyDef definition;
  definition.type = b2_dynamicBody;
  definition.position.Set(x, y);
  b2Body *body = world.CreateBody(&definition);
  b2CircleShape circle;
  b2PolygonShape polygon;
  float size = circle.m_radius = between(0.3f, 0.7f);
  b2Vec2 corners[] = {{-size, 0}, {size, 0}, {size / 2, size}, {0, 1.3f * size}, {-size / 2, size}};
  if (below(2)) polygon.SetAsBox(size, 0.4f);
  else polygon.Set(corners, 5);
  body->CreateFixture(below(3) ? static_cast<b2Shape *>(&polygon) : &circle, 1);
  return body;
}

int main(int argc, char **argv) {
  for (int scene = 2 * start(argc, argv); scene--;) {
    b2World world({0, -10});
    b2BodyDef fixed;
    b2Body *ground = world.CreateBody(&fixed), *previous = ground;
    b2ChainShape bowl;
    b2Vec2 outline[] = {{-20, 60}, {-18, 4}, {-8, 0}, {8, 0}, {18, 4}, {20, 60}};
    bowl.CreateChain(outline, 6);
    ground->CreateFixture(&bowl, 0);
    for (int i = 0; i < 200; i++) add_body(world, i % 20 * 1.5f - 15 + between(0, 0.3f), 5 + i / 20 * 1.6f);
    for (int i = 0; i < 15; i++) {
      b2RevoluteJointDef joint;
      b2Body *link = add_body(world, i + 0.5f, 25);
      joint.Initialize(previous, link, b2Vec2(i, 25));
      world.CreateJoint(&joint);
      previous = link;
    }
    for (int step = 0; step < 300; step++) {
      if (step % 30 == 0) {
        b2Body *bullet = add_body(world, between(-10, 10), 35);
        bullet->SetBullet(true);
        bullet->SetLinearVelocity({between(-20, 20), -60});
      }
      world.Step(1 / 60.f, 8, 3);
      mix(world.GetContactCount());
    }
  }
  return finish();
}
